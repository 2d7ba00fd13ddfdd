"""Runs jobs on this host."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tank.model.case import Case
from tank.model.plan import Plan
from tank.model.result import Artifact, Attempt, Result, Stage, Status
from tank.runner.case_run import CaseRun
from tank.runner.cleanup import Downloads, keep_files
from tank.runner.devices import reset
from tank.runner.jobs import Done, Fetch, Job
from tank.runner.options import Options
from tank.runner.prepared_lane import Host, PreparedLane, open_bench
from tank.runner.schedule import MemoryBudget, cost_of
from tank.sources.sweeps.modules import BuildError
from tank.system import machine
from tank.system.errors import ShiptankError, UnavailableError
from tank.system.files import safe_name
from tank.system.secrets import mask

# Importing and compiling MiniLM takes eight times its file.
_MEMORY_PER_BYTE = 8


class LocalExecutor:
    def __init__(self, plan: Plan, options: Options, host: Host, fetch: Fetch) -> None:
        self._plan, self._options, self._host, self._fetch = plan, options, host, fetch
        self._memory = MemoryBudget(machine.usable_memory())
        self._downloads = Downloads(host.cache, options.cleanup)

    def run(self, jobs: Sequence[Job]) -> Iterator[Done]:
        for lane, on_lane in itertools.groupby(jobs, key=lambda job: job.lane):
            with (
                open_bench(self._plan, lane, self._options, self._host) as bench,
                ThreadPoolExecutor(bench.size) as threads,
            ):
                try:
                    for future in as_completed(
                        [threads.submit(self.one, j, bench) for j in on_lane]
                    ):
                        yield future.result()
                finally:
                    threads.shutdown(wait=False, cancel_futures=True)
                    bench.interrupt()

    def one(self, job: Job, bench: PreparedLane) -> Done:
        """Safe to call from several threads."""
        if reason := self._plan.skip_reason(job.lane, job.case):
            return Done(self._result(job, Attempt(status=Status.SKIP, message=reason)))
        done = self._once(job, bench, afresh=False)
        for _ in range(bench.target.retries if job.case.retries is None else job.case.retries):
            if not self._is_new_failure(job, done.result.last):
                break
            done = self._once(job, bench, afresh=True).after(done)
        return done

    def _is_new_failure(self, job: Job, attempt: Attempt) -> bool:
        known = self._plan.expected(job.lane).failures.get(job.case.id)
        return attempt.status.is_failure and not (known and known.excuses(attempt.stage))

    def _once(self, job: Job, bench: PreparedLane, *, afresh: bool) -> Done:
        while True:
            try:
                case = self._fetch(job.case)
            except BuildError as error:
                return Done(self._result(job, _unbuilt(error)), mask(error.log))
            except ShiptankError as error:
                return Done(self._result(job, _untried(error)))
            with self._downloads.using(case.models()) as whole:
                if whole:
                    with (
                        self._memory.holding(self._need(job, case)),
                        self._host.cache.scratch() as workdir,
                    ):
                        return self._tried(job, case, bench, workdir, afresh)

    def _tried(
        self, job: Job, case: Case, bench: PreparedLane, workdir: Path, afresh: bool
    ) -> Done:
        options, cache = self._options, self._host.cache
        timed = case.with_(timeout=None) if options.timeout else case
        trial = CaseRun(timed, bench.target, cache, workdir, afresh=afresh)
        attempt = trial.attempt(
            bench.compilers, bench.gpus.lend if bench.gpus else None, options.stop_after
        )
        if bench.cpu and (attempt.status, attempt.stage) == (Status.TIMEOUT, Stage.RUN):
            _reset_after_hang(bench)
        result = self._result(job, attempt).with_(loaded=tuple(sorted(trial.loaded)))
        if device := trial.device or bench.cpu:
            result = result.with_(device=device.name, driver=device.driver)
        passed = attempt.status is Status.PASS
        if passed and trial.mlir and self._plan.artifact_lanes.get(job.case.id) == job.lane:
            artifact = Artifact(path="", sha256=cache.add_file(trial.mlir), entry=trial.entry)
            result = result.with_(artifact=artifact)
        if options.cleanup is not None:
            kept = self._host.run / "work" / job.lane.slug / case.suite / safe_name(case.name)
            keep_files(workdir, kept, options.cleanup)
        logged = attempt.status.is_failure if options.cleanup is None else options.cleanup < 4
        return Done(result, mask(trial.log.text()) if logged else "")

    def _need(self, job: Job, case: Case) -> int:
        """A night that was served from the cache records little, so the files' size counts too."""
        size = sum(self._host.cache.blob(blob).stat().st_size for blob in case.models())
        return max(cost_of(self._plan, job.lane, job.case).memory, size * _MEMORY_PER_BYTE)

    def _result(self, job: Job, attempt: Attempt) -> Result:
        return Result(
            suite=job.case.suite,
            case=job.case.name,
            lane=job.lane,
            digests=self._plan.digests(job.lane).with_(case=job.case.fingerprint),
            attempts=(attempt,),
            compile_only=self._options.compile_only,
        )


def _untried(error: ShiptankError) -> Attempt:
    message = mask(str(error))
    return Attempt(status=Status.INCOMPLETE, stage=Stage.SETUP, message=message, code=error.code)


def _unbuilt(error: BuildError) -> Attempt:
    return Attempt(status=error.status, stage=Stage.SETUP, message=mask(str(error)))


def _reset_after_hang(bench: PreparedLane) -> None:
    """Hooks may drive a device of their own from a target that is a CPU to us."""
    if bench.target.reset_command and (fault := reset(bench.target, bench.target.device)):
        raise UnavailableError(f"the device could not be reset after a hang: {fault}")
