"""Deals jobs to a cluster's workers.

The client deals, rather than Dask's scheduler, since a worker must prove itself before it gets a
case, and the longest case must go to the first free slot wherever that is.
"""

import contextlib
import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

from tank.model.plan import Plan
from tank.runner.cluster import worker_files
from tank.runner.cluster.connection import POLL, Cluster, Member, connect
from tank.runner.cluster.remote_lane import RemoteLane
from tank.runner.cluster.worker_lane import FetchInto, LostError
from tank.runner.jobs import Done, Job
from tank.runner.options import Options
from tank.runner.prepared_lane import Host
from tank.system.errors import ShiptankError, UnavailableError
from tank.system.text import some

_MOST_LOSSES = 3  # Dask restarts a dead worker, so what kills it could do so for ever.
_MOST_SLOTS = 4096
_CLOSING = 10


@dataclass(frozen=True)
class ClusterExecutor:
    address: str
    plan: Plan
    options: Options
    host: Host
    fetch: FetchInto

    def run(self, jobs: Sequence[Job]) -> Iterator[Done]:
        with connect(self.address) as cluster:
            for _, on_lane in itertools.groupby(jobs, key=lambda job: job.lane):
                with contextlib.closing(_Dealer(self, cluster, list(on_lane))) as dealer:
                    yield from dealer.results()


class _Dealer:
    """One lane's jobs. Only the caller's thread touches this state."""

    def __init__(self, work: ClusterExecutor, cluster: Cluster, jobs: list[Job]) -> None:
        self._work, self._cluster, self._jobs, self._lane = work, cluster, jobs, jobs[0].lane
        work.options.adjusted(work.plan.targets[self._lane.target])  # Bad usage shows here, once.
        self._plan, self._parcels = worker_files.for_lane(work.plan, self._lane, work.host)
        self._threads = ThreadPoolExecutor(_MOST_SLOTS)
        self._waiting = list(range(len(jobs)))  # A heap, so a job that returns keeps its turn.
        self._free: dict[RemoteLane, int] = {}  # Slots. A worker has none until it is ready.
        self._calls: dict[Future[Any], tuple[RemoteLane, int | None]] = {}  # None while it opens.
        self._refused: dict[str, ShiptankError] = {}
        self._losses: Counter[int | str] = Counter()  # By job, or by host while opening.
        self._fatal: list[str] = []
        self._called = 0.0
        self._staffed = time.monotonic()

    def results(self) -> Iterator[Done]:
        while self._waiting or any(job is not None for _, job in self._calls.values()):
            if time.monotonic() - self._called > POLL:
                self._call_roll()
            self._deal()
            if not self._calls:
                time.sleep(POLL)
            for call in wait(self._calls, POLL, FIRST_COMPLETED).done:
                if done := self._settle(call):
                    yield done
        if self._fatal:
            raise UnavailableError(
                f"{_MOST_LOSSES} workers in turn were lost while running {some(self._fatal)}. "
                "Look in their logs, and at their memory."
            )

    def close(self) -> None:
        for remote in self._free:
            remote.dismiss()
        self._threads.shutdown()
        deadline = time.monotonic() + _CLOSING
        for remote in self._free:
            remote.await_closing(deadline)

    def _call_roll(self) -> None:
        members = self._cluster.members(self._lane.target)
        for remote in [remote for remote in self._free if remote.member.address not in members]:
            self._drop(remote, LostError())
        known = {*self._refused, *(remote.member.address for remote in self._free)}
        for address, member in members.items():
            if address not in known and self._losses[member.host] < _MOST_LOSSES:
                self._hire(member)
        self._called = time.monotonic()
        if self._free:
            self._staffed = self._called
        elif self._called - self._staffed > self._cluster.patience:
            raise self._nobody_left()

    def _hire(self, member: Member) -> None:
        work = self._work
        slots = min(member.slots, work.options.jobs or member.slots)
        remote = RemoteLane(self._cluster, replace(member, slots=slots), work.host)
        arguments = self._plan, self._parcels, self._lane, replace(work.options, jobs=slots)
        self._free[remote] = 0
        self._calls[self._threads.submit(remote.open, *arguments, work.fetch)] = remote, None

    def _deal(self) -> None:
        while self._waiting and any(self._free.values()):
            remote = max(self._free, key=self._free.__getitem__)
            self._free[remote] -= 1
            job = heapq.heappop(self._waiting)
            self._calls[self._threads.submit(remote.run, self._jobs[job])] = remote, job

    def _settle(self, call: Future[Any]) -> Done | None:
        remote, job = self._calls.pop(call)
        try:
            done: Done | None = call.result()
        except (LostError, ShiptankError) as error:
            self._drop(remote, error)
            if remote.member.address not in self._refused:
                self._losses[remote.member.host if job is None else job] += 1
            if job is not None:
                self._take_back(job)
            return None
        if remote in self._free:
            self._free[remote] += remote.member.slots if job is None else 1
        return done

    def _take_back(self, job: int) -> None:
        if self._losses[job] < _MOST_LOSSES:
            heapq.heappush(self._waiting, job)
        else:
            self._fatal.append(self._jobs[job].case.id)

    def _drop(self, remote: RemoteLane, why: LostError | ShiptankError) -> None:
        if self._free.pop(remote, None) is None:
            return
        remote.dismiss()
        address = remote.member.address
        if isinstance(why, LostError):
            self._work.host.warn(f"the worker {address} was lost. Its cases will run elsewhere.")
        else:
            self._refused[address] = why
            self._work.host.warn(f"going on without the worker {address}: {why}")

    def _nobody_left(self) -> ShiptankError:
        if not self._refused:
            return self._cluster.nobody_for(self._lane.target)
        # If every worker blames the wheels or the hooks, the machines are not at fault.
        kinds = {type(error) for error in self._refused.values()}
        kind = kinds.pop() if len(kinds) == 1 else UnavailableError
        causes = {str(error): address for address, error in self._refused.items()}
        said = "".join(f"\n{address}: {cause}" for cause, address in causes.items())
        return kind(f"no worker can serve {self._lane}.{said}")
