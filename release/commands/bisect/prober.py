"""Tests one point of a bisection: builds, locks, installs, and runs the case."""

from dataclasses import dataclass
from datetime import UTC, datetime

from release.commands.bisect.commit_builder import BuiltCommit, CommitBuilder
from release.commands.bisect.points import Point, ProbeResult
from release.commands.bisect.releases import Offered
from release.commands.bisect.relock import relock
from release.commands.rerun import rerunning
from tank.environments.origins import Places
from tank.environments.published import published
from tank.model.lock import Lock, Origins
from tank.model.plan import Plan
from tank.model.result import Attempt, Status
from tank.runner.options import Options
from tank.runner.prepared_lane import Host
from tank.system.errors import FailedError, InputError, UnavailableError
from tank.system.secrets import mask


@dataclass(frozen=True)
class Prober:
    builder: CommitBuilder
    options: Options

    def read(self, point: Point) -> ProbeResult:
        """A failure of the machine is raised. As a skip, it would blur the answer for nothing."""
        try:
            built = self.builder.get(point.code)
            lock = self.lock(point)
            attempt = self._attempt(built, lock, point.dependencies.origins)
        except (FailedError, InputError) as error:
            self.builder.progress.detail(str(error))
            return ProbeResult(Attempt(status=Status.INCOMPLETE, message=_brief(error)))
        if attempt.code == UnavailableError.code:
            raise UnavailableError(attempt.message)
        return ProbeResult(attempt, lock, built.parts())

    def lock(self, point: Point) -> Lock:
        builder = self.builder
        project = builder.project
        built = builder.get(point.code)
        own = {wheel.name for wheel in built.backend.wheels}
        return relock(
            built.wanted, own, point.dependencies, builder.python, project.root, project.cache
        )

    def offered(self, packages: tuple[str, ...], origins: Origins) -> Offered:
        places = Places.of(origins, self.builder.project.root)
        return {name: published(name, places, self.builder.python) for name in packages}

    def _attempt(self, built: BuiltCommit, lock: Lock, origins: Origins) -> Attempt:
        builder = self.builder
        case = built.case
        plan = Plan(
            version=builder.version,
            created=datetime.now(UTC),
            unreleasable="it was built to bisect a case",
            backends={builder.lane.backend: built.backend.with_(locks=(lock,), origins=origins)},
            targets={builder.lane.target: built.target},
            lanes=(builder.lane,),
            suites=(case.suite,),
            cases=(case,),
        )
        host = Host(
            built.run.folder, builder.project.root, builder.project.cache, builder.progress.warn
        )
        with rerunning(plan, builder.lane, self.options, host) as rerunner:
            return rerunner.run(case).last


def _brief(error: FailedError | InputError) -> str:
    """A build's output ends with its cause, and its log is gone with its folder."""
    first, *rest = mask(str(error)).split("\n")
    quoted = [line for line in rest if line.startswith(" ") and line.strip()]
    if isinstance(error, FailedError):
        quoted = quoted[-1:]
    return " ".join([first, *quoted])
