import threading
import time

import psutil
import pytest

from tank.system import machine, overlap, processes


def test_work_overlaps_up_to_the_limit_and_outcomes_keep_their_order(monkeypatch):
    monkeypatch.setattr(overlap, "slots", lambda: 2)
    both, threads = threading.Barrier(2, timeout=60), set()

    def work(number):
        threads.add(threading.current_thread())
        both.wait()
        return -number

    assert overlap.each_in_parallel(work, [1, 2, 3, 4]) == [-1, -2, -3, -4]
    assert len(threads) == 2


@pytest.mark.parametrize(("cores", "gibibytes", "slots"), [(8, 64, 8), (8, 5, 2), (8, 1, 1)])
def test_memory_limits_the_work_at_once(monkeypatch, cores, gibibytes, slots):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "usable_memory", lambda: gibibytes * 2**30)

    assert overlap.slots() == slots


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        overlap.each_in_parallel(lambda number: 1 / number, [1, 0])


@pytest.mark.parametrize("logged", [False, True])
def test_stopped_work_ends_its_child_and_reports_no_failure(tmp_path, logged):
    pid, reported = tmp_path / "pid", []
    command = ["sh", "-c", f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600"]

    def work(_):
        reported.append(processes.run_logged(command, None) if logged else processes.run(command))

    with overlap.in_background(work, ["running", "waiting"], at_once=1):
        while not pid.exists():
            time.sleep(0.01)

    assert (reported, psutil.pid_exists(int(pid.read_text()))) == ([], False)
