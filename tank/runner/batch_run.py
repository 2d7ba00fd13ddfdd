"""Takes the cases of a batch through their stages. Only a pass may come from a shared module."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tank.model.result import Attempt, Stage
from tank.runner.batch_compile import BatchCompiler, Share
from tank.runner.case_run import CaseRun
from tank.runner.pool import Pool


@dataclass(frozen=True)
class BatchRun:
    compilers: Pool
    folder: Path
    attempt: Callable[[CaseRun], Attempt]  # Takes a case through the stages that it has left.
    warn: Callable[[str], None]

    def attempts(self, runs: Mapping[str, CaseRun]) -> Iterator[tuple[str, CaseRun, Attempt]]:
        """For each case: its id, the run that decided it, and how that ended."""
        imported = {}
        for case, run in runs.items():
            if failure := run.import_only(self.compilers):
                yield case, run, failure
            else:
                imported[case] = run
        shares = self._shares(imported)
        for case, run in imported.items():
            if case in shares:
                yield case, *self._with_share(case, run, shares[case])
            else:
                yield case, run, self.attempt(run)

    def _shares(self, runs: Mapping[str, CaseRun]) -> dict[str, Share]:
        functions = {case: found for case, run in runs.items() if (found := run.function())}
        if not functions:
            return {}
        suite = next(iter(runs.values())).case.suite
        timeout = min(run.timeouts.for_stage(Stage.COMPILE) for run in runs.values())
        compiler = BatchCompiler(self.compilers, suite, self.folder, timeout, self.warn)
        return compiler.shares(functions)

    def _with_share(self, case: str, run: CaseRun, share: Share) -> tuple[CaseRun, Attempt]:
        batched = run.with_share(share)
        first = self.attempt(batched)
        if not first.status.is_failure:
            return batched, first
        own = self.attempt(run)
        if own.status.is_failure:
            return run, own
        note = f"passed by itself, after a {first.status} at {first.stage} in a batch"
        cause = first.message.partition("\n")[0]
        self.warn(f"{case} {note}: {cause}")
        return run, own.with_(message=f"{note}: {cause}")
