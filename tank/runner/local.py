"""Runs jobs on this host."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from tank.model.case import Case
from tank.model.plan import Plan
from tank.model.result import Artifact, Attempt, Result, Stage, Status
from tank.runner.case_run import CaseRun
from tank.runner.cleanup import Downloads, keep_files
from tank.runner.devices import reset
from tank.runner.jobs import Fetch, Job, JobResult
from tank.runner.options import Options
from tank.runner.prepared_lane import Host, PreparedLane, prepare_lane
from tank.runner.schedule import MemoryBudget, cost_of
from tank.sources.sweeps.modules import BuildError
from tank.system import machine
from tank.system.cache import DamagedBlobError
from tank.system.errors import ShiptankError, UnavailableError
from tank.system.files import safe_name
from tank.system.secrets import mask

# Importing and compiling MiniLM takes eight times its file.
_MEMORY_PER_BYTE = 8
_MEMORY_PER_WEIGHT = 2  # A parameter file is mapped, and the runtime may copy it once.
_MOST_REPAIRS = 3


class LocalExecutor:
    def __init__(self, plan: Plan, options: Options, host: Host, fetch: Fetch) -> None:
        self._plan = plan
        self._options = options
        self._host = host
        self._fetch = fetch
        self._memory = MemoryBudget(machine.usable_memory())
        self._downloads = Downloads(host.cache, options.cleanup)

    def run(self, jobs: Sequence[Job]) -> Iterator[JobResult]:
        for lane, grouped in itertools.groupby(jobs, key=lambda job: job.lane):
            on_lane = list(grouped)
            workers = min(self._options.jobs or machine.cores(), len(on_lane))
            options = replace(self._options, jobs=workers)
            with (
                prepare_lane(self._plan, lane, options, self._host) as prepared,
                ThreadPoolExecutor(prepared.size) as threads,
            ):
                try:
                    futures = [threads.submit(self.run_job, job, prepared) for job in on_lane]
                    for future in as_completed(futures):
                        yield future.result()
                finally:
                    threads.shutdown(wait=False, cancel_futures=True)
                    prepared.interrupt()

    def run_job(self, job: Job, prepared: PreparedLane) -> JobResult:
        """Safe to call from several threads."""
        if reason := self._plan.skip_reason(job.lane, job.case):
            return JobResult(self._result(job, Attempt(status=Status.SKIP, message=reason)))
        done = self._attempt(job, prepared, afresh=False)
        retries = prepared.target.retries if job.case.retries is None else job.case.retries
        for _ in range(retries):
            if not self._is_new_failure(job, done.result.last):
                break
            done = self._attempt(job, prepared, afresh=True).after(done)
        return done

    def _is_new_failure(self, job: Job, attempt: Attempt) -> bool:
        known = self._plan.expected(job.lane).failures.get(job.case.id)
        return attempt.status.is_failure and not (known and known.excuses(attempt.stage))

    def _attempt(self, job: Job, prepared: PreparedLane, *, afresh: bool) -> JobResult:
        repairs = 0
        while repairs <= _MOST_REPAIRS:
            try:
                case = self._fetch(job.case, wheels=self._host.wheels_of(self._plan, job.lane))
            except BuildError as error:
                return JobResult(self._result(job, _build_failure(error)), mask(error.log))
            except ShiptankError as error:
                return JobResult(self._result(job, _fetch_failure(error)))
            with self._downloads.using(case.models()) as whole:
                if not whole:
                    continue
                if done := self._run_unless_damaged(job, case, prepared, afresh):
                    return done
            repairs += 1
            self._host.warn(f"{job.case.id} had a damaged file in the cache, which is made again")
        raise UnavailableError(
            f"the files of {job.case.id} keep being damaged in {self._host.cache.root}. "
            "Check that disk, and that no hook writes to its inputs' files."
        )

    def _run_unless_damaged(
        self, job: Job, case: Case, prepared: PreparedLane, afresh: bool
    ) -> JobResult | None:
        """None if it failed with damaged files, which says nothing of the wheel."""
        cache = self._host.cache
        dropped_before = len(cache.dropped)

        def had_whole_files() -> bool:
            # Another case that shares a file may have had it made again in the meantime.
            blobs = case.blobs()
            return cache.verify(blobs) and blobs.isdisjoint(cache.dropped[dropped_before:])

        try:
            with self._memory.holding(self._memory_needed(job, case)), cache.scratch() as workdir:
                done = self._run_case(job, case, prepared, workdir, afresh)
        except (DamagedBlobError, FileNotFoundError):
            if had_whole_files():
                raise
            return None
        if done.result.last.status.is_failure and not had_whole_files():
            return None
        return done

    def _run_case(
        self, job: Job, case: Case, prepared: PreparedLane, workdir: Path, afresh: bool
    ) -> JobResult:
        options = self._options
        cache = self._host.cache
        timed = case.with_(timeout=None) if options.timeout else case
        case_run = CaseRun(timed, prepared.target, cache, workdir, afresh=afresh)
        lend_device = prepared.gpus.lend if prepared.gpus else None
        attempt = case_run.attempt(prepared.compilers, lend_device, options.stop_after)
        if prepared.cpu and (attempt.status, attempt.stage) == (Status.TIMEOUT, Stage.RUN):
            _reset_after_hang(prepared)
        result = self._result(job, attempt).with_(loaded=tuple(sorted(case_run.loaded)))
        if device := case_run.device or prepared.cpu:
            result = result.with_(device=device.name, driver=device.driver)
        passed = attempt.status is Status.PASS
        if passed and case_run.mlir and self._plan.artifact_lanes.get(job.case.id) == job.lane:
            artifact = Artifact(
                path="",
                sha256=cache.add_file(case_run.mlir),
                entry=case_run.entry,
                needs_parameters=case_run.made_parameters(),
            )
            result = result.with_(artifact=artifact)
        if options.cleanup is not None:
            kept = self._host.run / "work" / job.lane.slug / case.suite / safe_name(case.name)
            keep_files(workdir, kept, options.cleanup)
        logged = attempt.status.is_failure if options.cleanup is None else options.cleanup < 4
        return JobResult(result, mask(case_run.log.text()) if logged else "")

    def _memory_needed(self, job: Job, case: Case) -> int:
        """A night that was served from the cache records little, so the files' size counts too."""
        size = 0
        for blob in case.models():
            per_byte = _MEMORY_PER_WEIGHT if blob in case.program.weights() else _MEMORY_PER_BYTE
            size += per_byte * self._host.cache.blob(blob).stat().st_size
        return max(cost_of(self._plan, job.lane, job.case).memory, size)

    def _result(self, job: Job, attempt: Attempt) -> Result:
        return Result(
            suite=job.case.suite,
            case=job.case.name,
            lane=job.lane,
            digests=self._plan.digests(job.lane).with_(case=job.case.fingerprint),
            attempts=(attempt,),
            compile_only=self._options.compile_only,
        )


def _fetch_failure(error: ShiptankError) -> Attempt:
    message = mask(str(error))
    return Attempt(status=Status.INCOMPLETE, stage=Stage.SETUP, message=message, code=error.code)


def _build_failure(error: BuildError) -> Attempt:
    return Attempt(status=error.status, stage=Stage.SETUP, message=mask(str(error)))


def _reset_after_hang(prepared: PreparedLane) -> None:
    """Hooks may drive a device of their own from a target that is a CPU to us."""
    if prepared.target.reset_command and (fault := reset(prepared.target, prepared.target.device)):
        raise UnavailableError(f"the device could not be reset after a hang: {fault}")
