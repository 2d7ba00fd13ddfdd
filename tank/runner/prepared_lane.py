"""A bench: one lane made ready on this host, with its environment, workers and devices."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tank.environments.cached import backend_environment
from tank.environments.toolchain import toolchain_digest
from tank.model.plan import Backend, Plan
from tank.model.result import Lane, Stage, Status
from tank.model.target import Target
from tank.runner.canary import canary
from tank.runner.case_run import CaseRun
from tank.runner.devices import Device, Devices, find_devices
from tank.runner.options import Options
from tank.runner.pool import Pool, Setup
from tank.runner.shared_cache import SharedCache
from tank.system import machine
from tank.system.cache import Cache
from tank.system.errors import FailedError
from tank.system.files import sha256_file
from tank.system.stores import open_store


@dataclass(frozen=True)
class Host:
    """Where things are on the machine that runs the cases."""

    run: Path  # The run's folder.
    root: Path  # The project, if there is one here.
    cache: Cache
    warn: Callable[[str], None]


@dataclass(frozen=True)
class PreparedLane:
    target: Target
    compilers: Pool
    size: int  # How many cases keep it busy.
    cpu: Device | None = None  # Where a case runs in the worker that compiled it.
    gpus: Devices | None = None

    def interrupt(self) -> None:
        self.compilers.interrupt()
        for device in self.gpus.all if self.gpus else ():
            device.pool.interrupt()


@contextlib.contextmanager
def open_bench(plan: Plan, lane: Lane, options: Options, host: Host) -> Iterator[PreparedLane]:
    """Raises if this host cannot serve the lane."""
    backend, target = plan.backends[lane.backend], options.adjusted(plan.targets[lane.target])
    with contextlib.ExitStack() as held:
        environment = held.enter_context(
            backend_environment(backend, backend.locks[0], host.run, host.root, host.cache)
        )
        scratch = held.enter_context(host.cache.scratch())
        hooks = _private_hooks(backend, host.run, scratch)
        setup = Setup(environment, backend.engine(lane.target), target, hooks, backend.own, scratch)
        setup = replace(setup, torchtolinalg=options.torchtolinalg, record=options.record)
        setup = _with_cache(setup, options, host)

        def pool(setup: Setup, size: int) -> Pool:
            return held.enter_context(contextlib.closing(Pool(setup, size)))

        workers = options.jobs or machine.cores()
        bench = PreparedLane(target, pool(setup, workers), workers)
        if options.compile_only:
            yield bench
        elif target.is_cpu and all(case.call for case in plan.cases):
            # A library that only run() functions test need not bring an engine.
            yield replace(bench, cpu=Device(target.device, "cpu", "", bench.compilers))
        elif target.is_cpu:
            names, driver = find_devices(bench.compilers, setup)
            yield replace(
                bench, cpu=Device(target.device, names[min(names)], driver, bench.compilers)
            )
        else:
            gpus = _gpus(setup, bench.compilers, pool, host.cache)
            yield replace(bench, gpus=gpus, size=workers + len(gpus.all))


def _with_cache(setup: Setup, options: Options, host: Host) -> Setup:
    if options.no_cache:
        return setup
    folder, shared = host.cache.root / "engine", None
    if options.cache_store and not options.offline:
        shared = SharedCache(open_store(options.cache_store, host.root), folder, host.warn)
    toolchain = toolchain_digest(setup.environment, host.cache)
    return replace(setup, memo=folder, toolchain=toolchain, shared=shared)


def _gpus(
    setup: Setup, compilers: Pool, pool: Callable[[Setup, int], Pool], cache: Cache
) -> Devices:
    # In a worker of its own, which then goes: one that only compiles must not hold a GPU.
    with contextlib.closing(Pool(setup, 1)) as asker:
        names, driver = find_devices(asker, setup)
    devices = []
    for number, name in names.items():
        target = setup.target.with_(device=f"{setup.target.driver}://{number}")
        devices.append(Device(target.device, name, driver, pool(replace(setup, target=target), 1)))

    def sing(device: Device) -> str | None:
        with cache.scratch() as workdir:
            trial = CaseRun(canary(cache), setup.target, cache, workdir, hooks=False)
            attempt = trial.attempt(compilers, lambda: contextlib.nullcontext(device))
        if attempt.stage in (Stage.IMPORT, Stage.COMPILE):
            raise FailedError(f"not even the canary compiles: {attempt.message}. Check the flags.")
        return None if attempt.status is Status.PASS else attempt.message

    return Devices(setup.target, devices, sing)


def _private_hooks(backend: Backend, run: Path, scratch: Path) -> Path | None:
    """A copy, so that the hooks which run are those whose digest was checked."""
    if (hooks := backend.hooks) is None:
        return None
    copy = scratch / hooks.filename
    with contextlib.suppress(FileNotFoundError):
        copy.write_bytes((run / hooks.path).read_bytes())
        if sha256_file(copy) == hooks.sha256:
            return copy
    raise FailedError(f"{hooks.path} is missing or changed since the build. Build again.")
