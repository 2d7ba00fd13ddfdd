"""The one way into the runner: validates chosen cases of a plan, and files the results."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tank.model.case import CaseRef
from tank.model.plan import Plan
from tank.model.result import Lane, Problem, Result
from tank.model.target import Target, Timeouts
from tank.runner.evidence import recording
from tank.runner.jobs import Executor, Job
from tank.runner.local import LocalExecutor
from tank.sources import fetch_case, listed_in
from tank.system import machine
from tank.system.cache import Cache
from tank.system.errors import InputError, ShiptankError, did_you_mean
from tank.system.progress import Progress
from tank.worker.engines import engine_classes


@dataclass(frozen=True)
class Selection:
    backends: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    pattern: str | None = None
    testsfile: Path | None = None

    @property
    def narrows_cases(self) -> bool:
        return bool(self.suites or self.pattern is not None or self.testsfile)

    def lanes(self, plan: Plan) -> list[Lane]:
        """The required lanes, or with `targets` those targets' lanes, required or not."""
        _all_known("backend", self.backends, list(plan.backends))
        _all_known("target", self.targets, list(plan.targets))
        backends = [plan.backends[name] for name in self.backends or plan.backends]
        if not self.targets:
            return [lane for lane in plan.lanes if plan.backends[lane.backend] in backends]
        lanes = []
        for backend in backends:
            for target in dict.fromkeys(self.targets):
                if self.backends or backend.applies_to(target):
                    check_servable(backend.name, backend.engine(target), plan.targets[target])
                    lanes.append(Lane(backend=backend.name, target=target))
        return lanes

    def cases(self, cases: Sequence[CaseRef], suites: Sequence[str]) -> list[CaseRef]:
        _all_known("suite", self.suites, suites)
        chosen = listed_in(self.testsfile, cases) if self.testsfile else cases
        try:
            matches = re.compile(self.pattern or "").match
        except re.error as error:
            raise InputError(f"-t {self.pattern} is no regular expression: {error}.") from error
        return [
            case
            for case in chosen
            if case.suite in (self.suites or suites) and (matches(case.name) or matches(case.id))
        ]


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    compile_only: bool = False
    timeout: float | None = None
    no_cache: bool = False


def check_servable(backend: str, engine: str, target: Target) -> None:
    if target.driver not in engine_classes()[engine].drivers:
        raise InputError(
            f"the {engine} engine cannot drive {target.name} ({target.driver}), so there can be "
            f"no lane {backend}/{target.name}. Leave it out of the backend's `targets`, or write "
            f'engine = {{default = "{engine}", {target.name} = "iree"}}.'
        )


def validate(
    plan: Plan,
    work: dict[Lane, list[CaseRef]],
    options: Options,
    *,
    run: Path,
    root: Path,
    cache: Cache,
    progress: Progress,
) -> dict[Lane, Problem]:
    """Returns why, for each lane that could not be served. The others go on regardless."""
    fetch = functools.partial(fetch_case, cache=cache, root=root, run=run)
    workers = options.jobs or machine.cores()
    timed = _with_timeout(plan, options.timeout) if options.timeout else plan
    executor: Executor = LocalExecutor(
        timed, run, root, cache, fetch, workers, options.compile_only
    )
    problems = {}
    for lane, cases in work.items():
        if not cases or plan.backends[lane.backend].problem:
            continue
        jobs = [Job(lane, case.with_(timeout=None) if options.timeout else case) for case in cases]
        folder = f"{lane.slug}.compile-only" if options.compile_only else lane.slug
        try:
            with (
                progress.step(f"{'compile' if options.compile_only else 'validate'} {lane}"),
                recording(run, folder, {case.id for case in cases}, cache) as record,
                progress.counting(str(lane), len(jobs)) as advance,
            ):
                for done in executor.run(jobs):
                    _tell(plan, record(done), progress)
                    advance(1)
        except ShiptankError as error:
            problems[lane] = Problem.of(error)
    return problems


def _with_timeout(plan: Plan, seconds: float) -> Plan:
    limits = Timeouts.of(seconds)
    return plan.with_(
        targets={n: target.with_(timeouts=limits) for n, target in plan.targets.items()}
    )


def _tell(plan: Plan, result: Result, progress: Progress) -> None:
    last = result.last
    line = f"  {result.id}: {last.status}" + (f" at {last.stage}" if last.stage else "")
    news = last.status.is_failure and result.id not in plan.expected(result.lane).failures
    (progress.say if news else progress.detail)(line)


def _all_known(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f'there is no {what} "{name}". {did_you_mean(name, known)}')
