"""The steps of `repro`, in order."""

import contextlib
from dataclasses import replace
from pathlib import Path

from release.commands.chosen_case import Subject
from release.commands.repro import limits
from release.commands.repro.blame import blame
from release.commands.repro.case_runner import CaseRunner
from release.commands.repro.experiments import Experiments
from release.commands.repro.finding import ReproResult
from release.commands.repro.folder import check_free, put_in_place
from release.commands.repro.narrowing import WrongNode, narrow
from release.commands.repro.toolchain import Toolchain, toolchain_of
from tank.model.case import Call
from tank.model.result import Attempt, Stage
from tank.runner.options import Options
from tank.sources.sweeps.modules import BuildError
from tank.system.addresses import expand
from tank.system.cache import Cache
from tank.system.errors import InputError, ShiptankError
from tank.system.files import copy_atomic, files_under, sha256_file, write_atomic
from tank.system.progress import Progress
from tank.system.secrets import mask


def reproduce(
    subject: Subject, folder: Path, root: Path, cache: Cache, options: Options, progress: Progress
) -> ReproResult:
    check_free(folder)
    _learn_secrets(subject)
    with contextlib.ExitStack() as held:
        # Not from the engine's cache, which would only repeat what the night said.
        options = replace(options, no_cache=True, record=True)
        lab = CaseRunner(subject, root, cache, options, progress, held)
        with progress.step(f"run {subject}"):
            seen = lab.run(hooks=True)
        trials, made = Experiments(lab, seen), lab.scratch()
        toolchain = held.enter_context(toolchain_of(subject, root, cache))
        if lacking := _why_no_program(lab):
            finding = ReproResult(subject, seen.rerun.result, limits=(lacking,))
        else:
            finding = _exhibited(_diagnosed(trials, toolchain), trials, toolchain, made)
            _keep_original(lab, made)
        _describe(finding, seen.rerun.log, toolchain, made)
        put_in_place(made, folder, finding.as_json())
    return finding


def _learn_secrets(subject: Subject) -> None:
    """A cached environment needs no address, so nothing else would have had these masked."""
    origins = subject.backend.origins
    addresses = [*origins.find_links, *origins.sources.values()]
    for address in (*addresses, *(pin.url for pin in subject.lock.pins)):
        with contextlib.suppress(InputError):
            expand(address)


def _why_no_program(lab: CaseRunner) -> str | None:
    try:
        return limits.IS_A_CALL if isinstance(lab.case.work, Call) else None
    except BuildError:
        return limits.WAS_NOT_BUILT


def _diagnosed(trials: Experiments, toolchain: Toolchain) -> ReproResult:
    finding = ReproResult(trials.lab.subject, trials.seen.rerun.result)
    if not trials.attempt.status.is_failure:
        return finding
    blamed = blame(trials, toolchain.own)
    culprit = narrow(trials, blamed) if trials.attempt.stage is Stage.COMPARE else None
    return replace(finding, blame=blamed, culprit=culprit)


def _exhibited(
    finding: ReproResult, trials: Experiments, toolchain: Toolchain, made: Path
) -> ReproResult:
    """Writes the scripts, and runs them: only what was seen is claimed."""
    lab, exhibit = trials.lab, trials.lab.exhibit(trials.seen)
    exhibit.write(made)
    write_atomic(made / "requirements.txt", toolchain.requirements())
    with lab.progress.step("try repro.sh"):
        script = _tried(toolchain, made)
    engine = lab.subject.backend.engine(lab.subject.lane.target)
    said = (*limits.of_outcome(trials, script, engine), *limits.of_setting(exhibit, toolchain))
    finding = replace(finding, script_shows=limits.shows(trials, script), limits=said)
    if not (isinstance(finding.culprit, WrongNode) and finding.culprit.cut):
        return finding
    finding.culprit.cut.exhibit.write(made / "cut")
    write_atomic(made / "cut/requirements.txt", toolchain.requirements())
    with lab.progress.step("try cut/repro.sh"):
        return replace(finding, cut_shows=limits.shows(trials, _tried(toolchain, made / "cut")))


def _tried(toolchain: Toolchain, folder: Path) -> Attempt | str:
    try:
        return toolchain.try_script(folder)
    except ShiptankError as error:
        return mask(" ".join(str(error).split()))


def _keep_original(lab: CaseRunner, made: Path) -> None:
    shown = {sha256_file(path) for path in files_under(made / "program").values()}
    if not shown.issuperset(lab.program.files.values()):
        for name, sha256 in lab.program.files.items():
            copy_atomic(lab.cache.blob(sha256), made / "original" / name)


def _describe(finding: ReproResult, log: str, toolchain: Toolchain, made: Path) -> None:
    versions = "".join(f"{name} {version}\n" for name, version in toolchain.installed.items())
    write_atomic(made / "versions.txt", versions)
    write_atomic(made / "log.txt", log)
    present = [path.name for path in made.iterdir()]
    write_atomic(made / "README.md", mask(finding.readme(present, toolchain.requirements())))
    write_atomic(made / ".gitignore", "*\n")  # A dirty tree would keep the next night unreleased.
