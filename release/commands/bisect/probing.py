"""Tries points for real: builds, locks, installs, and runs the case."""

from dataclasses import dataclass
from datetime import UTC, datetime

from release.commands.bisect.commit_builder import BuiltCommit, CommitBuilder
from release.commands.bisect.points import Point, Reading
from release.commands.bisect.releases import Offered
from release.commands.bisect.relock import relock
from release.commands.rerun import rerunning
from tank.environments.origins import Places
from tank.environments.published import published
from tank.model.lock import Lock, Origins
from tank.model.plan import Plan
from tank.model.result import Attempt, Status
from tank.runner.options import Options
from tank.system.errors import FailedError, InputError, UnavailableError
from tank.system.secrets import mask


@dataclass(frozen=True)
class Prober:
    workshop: CommitBuilder
    options: Options

    def read(self, point: Point) -> Reading:
        """A failure of the machine is raised. As a skip, it would blur the answer for nothing."""
        try:
            kit, lock = self.workshop.kit(point.code), self.lock(point)
            attempt = self._attempt(kit, lock, point.dependencies.origins)
        except (FailedError, InputError) as error:
            self.workshop.progress.detail(str(error))
            return Reading(Attempt(status=Status.INCOMPLETE, message=_brief(error)))
        if attempt.code == UnavailableError.code:
            raise UnavailableError(attempt.message)
        return Reading(attempt, lock, kit.parts())

    def lock(self, point: Point) -> Lock:
        shop = self.workshop
        kit, project = shop.kit(point.code), shop.project
        own = {wheel.name for wheel in kit.backend.wheels}
        return relock(kit.wanted, own, point.dependencies, shop.python, project.root, project.cache)

    def offered(self, packages: tuple[str, ...], origins: Origins) -> Offered:
        places = Places.of(origins, self.workshop.project.root)
        return {name: published(name, places, self.workshop.python) for name in packages}

    def _attempt(self, kit: BuiltCommit, lock: Lock, origins: Origins) -> Attempt:
        shop, case = self.workshop, kit.case
        plan = Plan(
            version=shop.version,
            created=datetime.now(UTC),
            unreleasable="it was built to bisect a case",
            backends={shop.lane.backend: kit.backend.with_(locks=(lock,), origins=origins)},
            targets={shop.lane.target: kit.target},
            lanes=(shop.lane,),
            suites=(case.suite,),
            cases=(case,),
        )
        root, cache, warn = shop.project.root, shop.project.cache, shop.progress.warn
        with rerunning(
            kit.run, shop.lane, root, cache, warn, plan=plan, options=self.options
        ) as rerunner:
            return rerunner.run(case).last


def _brief(error: FailedError | InputError) -> str:
    """A build's output ends with its cause, and its log is gone with its folder."""
    first, *rest = mask(str(error)).split("\n")
    quoted = [line for line in rest if line.startswith(" ") and line.strip()]
    return " ".join([first, *(quoted[-1:] if isinstance(error, FailedError) else quoted)])
