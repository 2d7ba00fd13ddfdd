import contextlib
import sys
from pathlib import Path

import psutil

from tank.environments.venv import Environment
from tank.environments.worker_process import LAUNCH, Log
from tank.model.plan import EngineInfo
from tank.model.target import PRESETS
from tank.runner.pool import Pool, WorkerSetup
from tank.runner.worker_code import WorkerCode
from tests.support.watching import eventually


def workers(folder):
    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if str(LAUNCH) in child.cmdline() and Path(child.cwd()) == folder:
                found.add(child.pid)
    return found


def test_workers_start_and_are_replaced_ahead_of_need_and_none_outlives_the_pool(tmp_path):
    engine = EngineInfo(name="hooks", drivers=(), packages=(), uses_iree=False)
    environment = Environment(Path(sys.prefix))
    setup = WorkerSetup(environment, engine, PRESETS["cpu"], WorkerCode(None, None), (), tmp_path)

    with contextlib.closing(Pool(setup, 2, ahead=True)) as pool:
        assert eventually(lambda: len(workers(tmp_path)) == 1)
        with pool.lend(Log()) as one, pool.lend(Log()):
            first = workers(tmp_path)
            one.stop()
        assert len(first) == 2
        assert eventually(lambda: len(workers(tmp_path) - first) == 1)

    assert not workers(tmp_path)
