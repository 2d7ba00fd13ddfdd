"""Raises the version in the files where the project keeps it."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from release.checkout import versions
from release.checkout.git import git, identity, try_git
from release.checkout.version_files import VersionPlace
from release.project.project import Project
from release.project.release_log import ReleaseLog
from tank.system.errors import InputError
from tank.system.text import some, tail


@dataclass(frozen=True)
class Bump:
    old: str
    new: str
    places: list[VersionPlace]
    tag: str | None
    commit: bool

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(place.path for place in self.places))


def plan_bump(project: Project, how: str, *, commit: bool, tag: bool) -> Bump:
    """Finds every objection before a file is touched. A tag needs the change committed."""
    releases = ReleaseLog(project)
    places = releases.version_places()
    if not places and not tag:
        raise InputError(
            "no file of the project holds its version. Name one with `base` or `write` in "
            "[version]; or, if the version comes from git, add --tag."
        )
    # Local knowledge alone, so that a bump needs no credentials.
    in_git = commit or tag or try_git(project.root, "rev-parse", "--git-dir").ok
    tagged = versions.in_channel(releases.tagged(), "stable") if in_git else []
    old = str(places[0].read()) if releases.declared() else str(max(tagged, default="0.0.0"))
    new = versions.bumped(old, how)
    if tagged and Version(new) <= tagged[-1]:
        raise InputError(f"{new} is not above the tagged {tagged[-1]}. Choose a higher version.")
    name = project.settings.version.tag_for(new) if tag else None
    bump = Bump(old, new, places, name, commit=bool(places) and (commit or tag))
    if name and not try_git(project.root, "check-ref-format", f"refs/tags/{name}").ok:
        raise InputError(f'"{name}" cannot be a git tag. Correct `tag` in [version].')
    if bump.commit:
        _refuse_other_edits(project, bump)
    return bump


def apply_bump(project: Project, bump: Bump) -> None:
    """If anything fails, the files are put back as they were."""
    before = {file: file.read_bytes() for file in bump.files}
    try:
        for place in bump.places:
            place.write(bump.new)
        if bump.commit:
            _commit(project, bump)
    except BaseException:
        for file, data in before.items():
            file.write_bytes(data)
        raise
    if bump.tag:
        message = f"--message=Version {bump.new}"
        git(project.root, *identity(project.root), "tag", "--annotate", message, "--", bump.tag)


def _refuse_other_edits(project: Project, bump: Bump) -> None:
    top = project.repository.top
    ours = {file.resolve() for file in bump.files}
    if edited := [name for name in project.uncommitted() if top / name in ours]:
        raise InputError(f"{some(edited)} has other changes, which would go too. Commit it first.")


def _commit(project: Project, bump: Bump) -> None:
    root = project.root
    tracked = git(root, "ls-files", "-z", "--", *bump.files).split("\0")[:-1]
    message = f"--message=Raise the version to {bump.new}"
    done = try_git(root, *identity(root), "commit", "--quiet", "--only", message, "--", *tracked)
    if not done.ok:
        raise InputError(f"git did not commit, so nothing was changed:\n{tail(done.output)}")
