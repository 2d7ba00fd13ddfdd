"""Measures latency, alone on the host, and in turns with earlier wheels where it is gated."""

import contextlib
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tank.environments.worker_process import StageError
from tank.model.case import Case, CaseRef
from tank.model.latency import Latency, Limit, PairedLatency
from tank.model.plan import Benchmarks, Plan, Reference
from tank.model.result import Lane, Status
from tank.model.slowdown import CONFIRMING_ROUNDS, LOOKS, slowdown
from tank.runner.case_run import CaseRun
from tank.runner.jobs import Fetch
from tank.runner.options import Options
from tank.runner.pool import Pool
from tank.runner.prepared_lane import Host, PreparedLane, open_bench
from tank.system.errors import ShiptankError
from tank.system.secrets import mask

# Short turns, so that whatever else the host does falls on both sides alike.
_TURN_SECONDS = 0.04
_LONGEST_COMPARISON = 600


@dataclass
class Stopwatch:
    """One case, compiled by one wheel, and ready to be timed."""

    trial: CaseRun
    pool: Pool
    module: str
    warmup: int

    def samples(self, least: int, seconds: float = 0) -> list[float]:
        return self.trial.measure(self.pool, self.module, self.warmup, least, seconds)


def measure_lane(
    plan: Plan, lane: Lane, cases: Sequence[CaseRef], options: Options, host: Host, fetch: Fetch
) -> Iterator[Latency]:
    how, options = plan.benchmarks, replace(options, jobs=1)
    gated = any(how.gates(case.id) for case in cases)
    with contextlib.ExitStack() as held:
        ours = held.enter_context(open_bench(plan, lane, options, host))
        earlier = [
            (reference, held.enter_context(_earlier_bench(plan, reference, lane, options, host)))
            for reference in (how.references_for(lane) if gated else ())
        ]
        for ref in cases:
            digests = plan.digests(lane).with_(case=ref.fingerprint)
            blank = Latency(suite=ref.suite, case=ref.name, lane=lane, digests=digests)
            try:
                yield _measured(
                    blank, fetch(ref), how, ours, earlier if how.gates(ref.id) else [], host
                )
            except StageError as error:
                yield blank.with_(error=mask(error.message))


@contextlib.contextmanager
def _earlier_bench(
    plan: Plan, reference: Reference, lane: Lane, options: Options, host: Host
) -> Iterator[PreparedLane]:
    """With its own flags, so that a slowdown which new flags bring is seen too."""
    target = plan.targets[lane.target].with_(flags=reference.flags[lane.target])
    its_plan = plan.with_(backends=reference.backends, targets={lane.target: target})
    with contextlib.ExitStack() as held:
        try:
            its_host = replace(host, run=host.run / reference.folder)
            bench = held.enter_context(open_bench(its_plan, lane, options, its_host))
        except ShiptankError as error:
            raise type(error)(f"cannot measure against {reference.version}: {error}") from error
        yield bench


def _measured(
    blank: Latency,
    case: Case,
    how: Benchmarks,
    bench: PreparedLane,
    earlier: Sequence[tuple[Reference, PreparedLane]],
    host: Host,
) -> Latency:
    with _stopwatch(case, bench, how, host) as ours:
        latency = blank.with_(
            samples=tuple(ours.samples(how.repetitions)),
            compile_seconds=round(ours.trial.compile_seconds, 3),
            module_bytes=ours.trial.module_bytes,
        )
        comparisons = [_compared(ours, case, how, *side, host) for side in earlier]
    return latency.with_(comparisons=tuple(comparisons))


def _compared(
    ours: Stopwatch,
    case: Case,
    how: Benchmarks,
    reference: Reference,
    bench: PreparedLane,
    host: Host,
) -> PairedLatency:
    blank = PairedLatency(against=reference.against, version=reference.version)
    with contextlib.ExitStack() as held:
        try:
            theirs = held.enter_context(_stopwatch(case, bench, how, host))
            theirs.samples(1)
        except StageError as error:
            if error.status is not Status.FAIL or error.at_start or error.kind != "failure":
                raise  # A crash or a hang may be tonight's doing, and must not excuse a slowdown.
            return blank.with_(note=f"it cannot run this case: {mask(error.message)}")
        limit = how.limit_for(reference.against, f"{case.suite}/{case.name}")
        return blank.with_(pairs=tuple(in_turns(theirs, ours, limit)))


@contextlib.contextmanager
def _stopwatch(case: Case, bench: PreparedLane, how: Benchmarks, host: Host) -> Iterator[Stopwatch]:
    with host.cache.scratch() as workdir:
        trial = CaseRun(case, bench.target, host.cache, workdir)
        module = trial.module(bench.compilers)
        yield Stopwatch(
            trial, bench.gpus.all[0].pool if bench.gpus else bench.compilers, module, how.warmup
        )


def in_turns(theirs: Stopwatch, ours: Stopwatch, limit: Limit) -> list[tuple[float, float]]:
    """Rounds, until they settle whether ours is slower by more than `limit`."""
    pairs: list[tuple[float, float]] = []
    started, order = time.monotonic(), random.Random(0)
    for look in LOOKS:
        if pairs:
            # A process can be slow for its whole life, by where its memory happens to lie.
            theirs.pool.retire()
            ours.pool.retire()
        while len(pairs) < look:
            turns = order.sample([theirs, ours], 2)
            times = {id(side): statistics.median(side.samples(1, _TURN_SECONDS)) for side in turns}
            pairs.append((times[id(theirs)], times[id(ours)]))
        late = time.monotonic() - started > _LONGEST_COMPARISON and look >= CONFIRMING_ROUNDS
        if slowdown(pairs, limit).settled or late:
            break
    return pairs
