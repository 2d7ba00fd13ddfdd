"""Measures latency, one case at a time. A gated case is interleaved with earlier wheels."""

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
from tank.runner.prepared_lane import Host, PreparedLane, prepare_lane
from tank.system.errors import ShiptankError
from tank.system.secrets import mask

# Short rounds, so that other load on the host affects both sides equally.
_ROUND_SECONDS = 0.04
_COMPARISON_TIMEOUT = 600


@dataclass
class CompiledCase:
    """One case, compiled by one wheel, and ready to be timed."""

    case_run: CaseRun
    pool: Pool
    module: str
    warmup: int

    def samples(self, least: int, seconds: float = 0) -> list[float]:
        return self.case_run.measure(self.pool, self.module, self.warmup, least, seconds)


def measure_lane(
    plan: Plan, lane: Lane, cases: Sequence[CaseRef], options: Options, host: Host, fetch: Fetch
) -> Iterator[Latency]:
    settings = plan.benchmarks
    options = replace(options, jobs=1)
    with contextlib.ExitStack() as stack:
        prepared = stack.enter_context(prepare_lane(plan, lane, options, host))
        references = []
        if any(settings.gates(case.id) for case in cases):
            for reference in settings.references_for(lane):
                earlier = _prepare_reference(stack, plan, reference, lane, options, host)
                references.append((reference, earlier))
        for ref in cases:
            digests = plan.digests(lane).with_(case=ref.fingerprint)
            empty = Latency(suite=ref.suite, case=ref.name, lane=lane, digests=digests)
            against = references if settings.gates(ref.id) else []
            try:
                case = fetch(ref, wheels=host.wheels_of(plan, lane))
                yield _measured(empty, case, settings, prepared, against, host)
            except StageError as error:
                yield empty.with_(error=mask(error.message))


def _prepare_reference(
    stack: contextlib.ExitStack,
    plan: Plan,
    reference: Reference,
    lane: Lane,
    options: Options,
    host: Host,
) -> PreparedLane:
    """The earlier release's lane, with its own flags, so that a slowdown from new flags shows."""
    target = plan.targets[lane.target].with_(flags=reference.flags[lane.target])
    plan = plan.with_(backends=reference.backends, targets={lane.target: target})
    host = replace(host, run=host.run / reference.folder)
    try:
        return stack.enter_context(prepare_lane(plan, lane, options, host))
    except ShiptankError as error:
        raise type(error)(f"cannot measure against {reference.version}: {error}") from error


def _measured(
    empty: Latency,
    case: Case,
    settings: Benchmarks,
    prepared: PreparedLane,
    earlier: Sequence[tuple[Reference, PreparedLane]],
    host: Host,
) -> Latency:
    with _compiled(case, prepared, settings, host) as current:
        latency = empty.with_(
            samples=tuple(current.samples(settings.repetitions)),
            compile_seconds=round(current.case_run.compile_seconds, 3),
            module_bytes=current.case_run.module_bytes,
        )
        comparisons = [_compared(current, case, settings, *side, host) for side in earlier]
    return latency.with_(comparisons=tuple(comparisons))


def _compared(
    current: CompiledCase,
    case: Case,
    settings: Benchmarks,
    reference: Reference,
    prepared: PreparedLane,
    host: Host,
) -> PairedLatency:
    empty = PairedLatency(against=reference.against, version=reference.version)
    with contextlib.ExitStack() as stack:
        try:
            earlier_case = stack.enter_context(_compiled(case, prepared, settings, host))
            earlier_case.samples(1)
        except StageError as error:
            if error.status is not Status.FAIL or error.at_start or error.kind != "failure":
                raise  # A crash or a hang may be tonight's doing, and must not excuse a slowdown.
            return empty.with_(note=f"it cannot run this case: {mask(error.message)}")
        limit = settings.limit_for(reference.against, f"{case.suite}/{case.name}")
        return empty.with_(pairs=tuple(measure_interleaved(earlier_case, current, limit)))


@contextlib.contextmanager
def _compiled(
    case: Case, prepared: PreparedLane, settings: Benchmarks, host: Host
) -> Iterator[CompiledCase]:
    with host.cache.scratch() as workdir:
        case_run = CaseRun(case, prepared.target, host.cache, workdir)
        module = case_run.module(prepared.compilers)
        pool = prepared.gpus.all[0].pool if prepared.gpus else prepared.compilers
        yield CompiledCase(case_run, pool, module, settings.warmup)


def measure_interleaved(
    old: CompiledCase, new: CompiledCase, limit: Limit
) -> list[tuple[float, float]]:
    """Pairs of old and new times, until they show whether `new` is slower by more than `limit`."""
    pairs: list[tuple[float, float]] = []
    started = time.monotonic()
    order = random.Random(0)
    for rounds in LOOKS:
        if pairs:
            # A process can be slow for its whole life, because of its memory layout.
            old.pool.retire()
            new.pool.retire()
        while len(pairs) < rounds:
            sides = order.sample([old, new], 2)
            times = {id(side): statistics.median(side.samples(1, _ROUND_SECONDS)) for side in sides}
            pairs.append((times[id(old)], times[id(new)]))
        late = time.monotonic() - started > _COMPARISON_TIMEOUT and rounds >= CONFIRMING_ROUNDS
        if slowdown(pairs, limit).settled or late:
            break
    return pairs
