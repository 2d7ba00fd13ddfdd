"""Runs jobs on this host."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

from tank.environments.reuse import backend_environment
from tank.model.case import Case, CaseRef
from tank.model.plan import Plan
from tank.model.result import Artifact, Attempt, Lane, Result, Stage, Status
from tank.runner.jobs import Done, Job
from tank.runner.pool import Pool, Setup
from tank.runner.trial import Trial
from tank.runner.worker import Log, StageError
from tank.system.cache import Cache
from tank.system.errors import FailedError, ShiptankError, UnavailableError
from tank.system.files import sha256_file
from tank.system.secrets import mask


@dataclass(frozen=True)
class _Bench:
    """A lane, ready for cases."""

    compilers: Pool
    runners: Pool | None
    device: str


@dataclass(frozen=True)
class LocalExecutor:
    plan: Plan
    run_folder: Path
    root: Path
    cache: Cache
    fetch: Callable[[CaseRef], Case]
    workers: int
    compile_only: bool = False

    def run(self, jobs: Sequence[Job]) -> Iterator[Done]:
        for lane, on_lane in itertools.groupby(jobs, key=lambda job: job.lane):
            with self._bench(lane) as bench:
                yield from self._run_all(list(on_lane), bench)

    def _run_all(self, jobs: list[Job], bench: _Bench) -> Iterator[Done]:
        # With a device, one more thread runs a case on it while all the others compile.
        spare = bench.runners is not None and bench.runners is not bench.compilers
        with ThreadPoolExecutor(self.workers + spare) as threads:
            try:
                for future in as_completed({threads.submit(self._one, job, bench) for job in jobs}):
                    yield future.result()
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
                for pool in filter(None, (bench.compilers, bench.runners)):
                    pool.interrupt()

    @contextlib.contextmanager
    def _bench(self, lane: Lane) -> Iterator[_Bench]:
        backend, target = self.plan.backends[lane.backend], self.plan.targets[lane.target]
        with contextlib.ExitStack() as held:
            environment = held.enter_context(
                backend_environment(
                    backend, backend.locks[0], self.run_folder, self.root, self.cache
                )
            )
            scratch = held.enter_context(self.cache.scratch())
            engine = backend.engine(lane.target)
            setup = Setup(
                environment, engine, target, self._hooks(lane, scratch), backend.own, scratch
            )
            device = "" if self.compile_only else _find_device(setup, lane)
            compilers = held.enter_context(contextlib.closing(Pool(setup, self.workers)))
            runners: Pool | None = None if self.compile_only else compilers
            if runners is not None and not target.is_cpu:
                runners = held.enter_context(contextlib.closing(Pool(setup, 1)))
            yield _Bench(compilers, runners, device)

    def _hooks(self, lane: Lane, scratch: Path) -> Path | None:
        """A private copy, so that the hooks which run are those whose digest was checked."""
        hooks = self.plan.backends[lane.backend].hooks
        if hooks is None:
            return None
        copy = scratch / hooks.filename
        with contextlib.suppress(FileNotFoundError):
            copy.write_bytes((self.run_folder / hooks.path).read_bytes())
            if sha256_file(copy) == hooks.sha256:
                return copy
        raise FailedError(f"{hooks.path} is missing or changed since the build. Build again.")

    def _one(self, job: Job, bench: _Bench) -> Done:
        if reason := self.plan.skip_reason(job.lane, job.case):
            return Done(self._result(job, bench, Attempt(status=Status.SKIP, message=reason)))
        try:
            case = self.fetch(job.case)
        except ShiptankError as error:
            untried = Attempt(
                status=Status.INCOMPLETE,
                stage=Stage.SETUP,
                message=mask(str(error)),
                code=error.code,
            )
            return Done(self._result(job, bench, untried))
        with self.cache.scratch() as workdir:
            trial = Trial(case, self.plan.targets[job.lane.target], self.cache, workdir)
            attempt = trial.attempt(bench.compilers, bench.runners)
            result = self._result(job, bench, attempt).with_(loaded=trial.loaded)
            if attempt.status is not Status.PASS:
                return Done(result, mask(trial.log.text()) if attempt.status.is_failure else "")
            if trial.mlir and self.plan.artifact_lanes.get(job.case.id) == job.lane:
                sha256 = self.cache.add_file(trial.mlir)
                result = result.with_(artifact=Artifact(path="", sha256=sha256, entry=trial.entry))
            return Done(result)

    def _result(self, job: Job, bench: _Bench, attempt: Attempt) -> Result:
        return Result(
            suite=job.case.suite,
            case=job.case.name,
            lane=job.lane,
            digests=self.plan.digests(job.lane).with_(case=job.case.fingerprint),
            device=bench.device,
            attempts=(attempt,),
            compile_only=self.compile_only,
        )


def _find_device(setup: Setup, lane: Lane) -> str:
    """Asked without the hooks, so that a missing device is never blamed on the project."""
    with contextlib.closing(Pool(replace(setup, hooks=None), 1)) as pool:
        try:
            with pool.lend(log := Log()) as worker:
                reply = worker.ask({"do": "devices"}, setup.target.timeouts.setup, log)
        except StageError as error:
            if error.kind == "device":
                cause = error.message.partition("\n")[0]
                raise UnavailableError(
                    f"this host has no usable {lane.target} device: {cause}"
                    "\nValidate this target where its hardware is; --compile-only works anywhere."
                ) from error
            raise FailedError(
                f"the {setup.engine} engine does not start: {error.message}. "
                "Check that the wheels or `requires` bring its packages."
            ) from error
    return str(reply["devices"][int(setup.target.device.partition("://")[2] or 0)])
