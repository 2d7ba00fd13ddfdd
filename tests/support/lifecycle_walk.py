"""A model-based test of the release life cycle. Hypothesis chooses the steps."""

import collections
import json
import posixpath
import re
import shlex
import shutil
import tempfile
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import unquote

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tank.system.files import sha256_file
from tests.support.quick_nights import STORES, QuickNights

CHECKOUTS = st.sampled_from("aab")
KILLS = st.none() | st.none() | st.integers(0, 45)  # The number of writes before the kill.
DAMAGEABLE = (
    "one/nightly.json",
    "two/stable.json",
    "two/simple/nightly/iree/index.json",
    "one/releases/*/manifest.json",
    "one/withdrawn/*.json",
    "history/saved/*.json",
    "history/deliveries/*.json",
    "history/withdrawn/*.json",
    "history/holds/*.json",
    "history/attempts/*/*.json",
    "a/.shiptank/runs/*/plan.json",
)
_MOST_REMEDIES = 12


def walk(examples, steps):
    """Returns how often each kind of step was taken, and with what exit code."""
    Walk.tally.clear()
    how = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Walk, settings=how)
    return Walk.tally


class Walk(RuleBasedStateMachine):
    tally = collections.Counter()

    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(prefix="shiptank-walk-"))
        self.nights = QuickNights(self.top)
        self.day = date(2026, 1, 1)
        self.stables = 0
        self.bad_commits = set()
        self.withdrawn = set()  # As rollbacks that ended well have said.
        self.held = {}  # By channel: the versions that users could get when the hold began.
        self.bytes_seen = {}
        self.broken = False

    def command(self, *arguments, checkout="a", kill=None):
        self.nights.writes_until_kill = kill
        said = self.nights.run(*arguments, "--json", checkout=checkout, expect=None)
        self.nights.writes_until_kill = None
        self.tally[arguments[0], "killed" if said.code is None else said.code] += 1
        return said

    def next_day(self):
        self.day += timedelta(days=1)
        return self.day.isoformat()

    @rule(
        change=st.sampled_from(["good", "good", "good", "bad", None]),
        at=CHECKOUTS,
        kill=KILLS,
        pull=st.booleans(),
    )
    def night(self, change, at, kill, pull):
        if change:
            commit = self.nights.commit(bad=change == "bad")
            if change == "bad":
                self.bad_commits.add(commit)
        if pull:
            self.nights.pull()
        said = self.command("nightly", "--date", self.next_day(), checkout=at, kill=kill)
        for place in said.json.get("published", ()):
            assert said.json["version"] in self.offered(Path(place), "nightly", "stable")

    @rule(at=CHECKOUTS, kill=KILLS)
    def promote(self, at, kill):
        self.stables += 1
        nightly = self.nights.pointer("one") or "20260101.1"
        self.command("promote", nightly, "--as", f"1.{self.stables}", checkout=at, kill=kill)

    @rule(channel=st.sampled_from(["nightly", "nightly", "stable"]), at=CHECKOUTS, kill=KILLS)
    def rollback(self, channel, at, kill):
        self.note_rollback(self.command("rollback", "--channel", channel, checkout=at, kill=kill))

    def note_rollback(self, said):
        if said.code == 0:
            self.withdrawn.update(said.json["withdrawn"])

    @rule(channel=st.sampled_from(["nightly", "stable"]), on=st.booleans(), at=CHECKOUTS)
    def hold_or_resume(self, channel, on, at):
        if on:
            self.command("hold", "--channel", channel, "--reason", "why", checkout=at)
            self.held.setdefault(channel, self.uploaded(channel))
        else:
            self.command("resume", "--channel", channel, checkout=at)
            self.held.pop(channel, None)

    @rule(at=CHECKOUTS, kill=KILLS)
    def prune(self, at, kill):
        self.command("prune", "--keep", "2", "--yes", checkout=at, kill=kill)

    @rule(at=CHECKOUTS, only=st.sampled_from([None, *STORES]), kill=KILLS)
    def abandon(self, at, only, kill):
        place = ["--at", self.top / only] if only else []
        for each in self.status()["unfinished"][:1]:
            self.command(
                "abandon", each["version"], *place, "--reason", "why", checkout=at, kill=kill
            )

    @rule(at=CHECKOUTS, kill=KILLS)
    def repair(self, at, kill):
        self.command("repair", "--yes", checkout=at, kill=kill)

    @rule(stores=st.sampled_from([(), (), ("one",), ("two",)]))
    def refuse(self, stores):
        self.tally["a store refuses" if stores else "no store refuses", 0] += 1
        self.nights.refusing = set(stores)

    @rule(pattern=st.sampled_from(DAMAGEABLE), delete=st.booleans())
    def damage(self, pattern, delete):
        self.tally["damage", 0] += 1
        for path in sorted(self.top.glob(pattern))[-1:]:
            # A record that is gone cannot be told from one that never was. These can be.
            if delete and path.name in ("index.json", "nightly.json", "stable.json"):
                path.unlink()
            else:
                path.write_bytes(b"")

    def status(self):
        return self.nights.run("status", "--json").json

    def links(self, store, channel):
        """Each file that pip is offered: its path, its digest, and whether it is yanked."""
        for page in (store / "simple" / channel).rglob("*.html"):
            for link, sha256, rest in re.findall(
                r'href="([^"#]+)#sha256=(\w+)"([^>]*)', page.read_text()
            ):
                yield (
                    Path(posixpath.normpath(page.parent / unquote(link))),
                    sha256,
                    "yanked" in rest,
                )

    def offered(self, store, *channels):
        links = (link for channel in channels for link in self.links(store, channel))
        return {path.parent.parent.name for path, _, yanked in links if not yanked}

    def uploaded(self, channel):
        """The versions that a store has revealed, though perhaps not yet in its index."""
        manifests = (
            path for store in STORES for path in self.top.glob(f"{store}/releases/*/manifest.json")
        )
        return {path.parent.name for path in manifests}

    @invariant()
    def users_see_only_whole_releases_that_passed(self):
        self.broken = True
        self.tally["steps", 0] += 1
        for name in STORES:
            store = self.top / name
            for channel in ("nightly", "stable"):
                for path, sha256, _ in self.links(store, channel):
                    assert sha256_file(path) == sha256
                    assert self.bytes_seen.setdefault(path.name, sha256) == sha256
                versions = self.offered(store, channel) | {self.nights.pointer(name, channel)} - {
                    None
                }
                assert not versions & self.withdrawn
                assert versions <= self.held.get(channel, versions)
                for version in versions:
                    self.check_whole(store / "releases" / version)
        self.broken = False

    def check_whole(self, release):
        for line in (release / "SHA256SUMS").read_text().splitlines():
            sha256, name = line.split("  ")
            assert sha256_file(release / name) == sha256 or name == "manifest.json"
        statement = json.loads((release / "statement.intoto.json").read_text())
        assert (
            statement["predicate"]["configuration"][0]["digest"]["gitCommit"]
            not in self.bad_commits
        )

    @invariant()
    def status_agrees_with_the_destinations(self):
        for channel, said in self.status()["channels"].items():
            pointers = {str(self.top / name): self.nights.pointer(name, channel) for name in STORES}
            assert said["destinations"] == pointers
            assert said["version"] in pointers.values()
            assert (said["held"] is not None) == (channel in self.held)

    def teardown(self):
        try:
            if not self.broken:
                self.follow_the_remedies()
        finally:
            shutil.rmtree(self.top)

    def follow_the_remedies(self):
        """From any state, the commands that shiptank names lead to a night that needs nobody."""
        self.nights.refusing = set()
        self.nights.commit()
        followed = []
        for _ in range(_MOST_REMEDIES):
            said = self.command("nightly", "--date", self.next_day())
            attention = self.status()["attention"]
            if said.code == 0 and not attention:
                break
            named = re.findall(r"`shiptank ([^`]+)`", said.text) if said.code else []
            remedy = named[0] if named else attention[0]["command"].removeprefix("shiptank ")
            if remedy in followed and attention:
                # It did not help, so take the other command that the same message offers.
                remedy = (
                    re.findall(r"shiptank (abandon .*)", attention[0]["message"]) or [remedy]
                )[0]
            followed.append(remedy)
            done = self.command(*shlex.split(remedy))
            if remedy.startswith("rollback"):
                self.note_rollback(done)
                self.nights.commit()
        else:
            raise AssertionError(f"stuck after {followed}: {said.text} {attention} {done.text}")
        self.tally["remedies followed", 0] += len(followed)
        self.held.clear()
        self.users_see_only_whole_releases_that_passed()
        for name in STORES:
            assert self.nights.pointer(name) == said.json["version"], said.text
