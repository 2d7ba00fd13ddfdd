import signal
import subprocess
import sys

from tank.system import processes
from tests.support.watching import eventually, survivors

# It writes its own id, and those of a child in a new session and one that also has no variables.
FAMILY = """
import os, pathlib, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
children = [subprocess.Popen(sleep, start_new_session=True, env=env) for env in (None, {})]
pathlib.Path(sys.argv[1]).write_text(f"{os.getpid()} {children[0].pid} {children[1].pid}")
time.sleep(600)
"""


def family_in(file):
    assert eventually(lambda: file.exists() and file.read_text())
    return [int(pid) for pid in file.read_text().split()]


def test_ending_a_child_ends_descendants_that_left_its_session(tmp_path):
    child = processes.Child([sys.executable, "-c", FAMILY, tmp_path / "pids"], None, None)
    family = family_in(tmp_path / "pids")

    assert child.end() == -signal.SIGKILL
    assert survivors(family) == []


def test_a_command_does_not_outlive_a_killed_parent(tmp_path):
    parent = "import sys; from tank.system import processes; processes.run(sys.argv[1:])"
    command = [sys.executable, "-c", parent, sys.executable, "-c", FAMILY, tmp_path / "pids"]
    with subprocess.Popen(command) as running:
        try:
            family = family_in(tmp_path / "pids")
        finally:
            running.kill()

    assert survivors(family) == []


def test_each_way_of_ending_is_told_apart():
    assert processes.run(["sleep", "600"], timeout=0.1).ending == "ran out of time"
    assert processes.run(["sh", "-c", "exit 4"]).ending == "exited with code 4"
    assert processes.run(["sh", "-c", "kill -TERM $$"]).ending == "crashed with SIGTERM"
    assert "cannot run no-such-program" in processes.run(["no-such-program"]).output


def test_a_child_gets_no_python_path_and_its_output_is_masked(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/somewhere")
    monkeypatch.setenv("MY_TOKEN", "a-long-secret")

    assert processes.run(["sh", "-c", 'echo "[$PYTHONPATH] $MY_TOKEN"']).output == "[] ***\n"


def test_a_logged_command_has_its_output_in_the_log_while_it_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "a-long-secret")
    script = 'echo "$MY_TOKEN" >&2; until grep -qx "[*]*" log; do sleep 0.05; done; printf seen'

    done = processes.run_logged(["sh", "-c", script], tmp_path / "log", cwd=tmp_path, timeout=60)

    assert (done.code, done.stdout, done.output) == (0, "seen", "seen***\n")
    assert (tmp_path / "log").read_text().endswith("\n***\nseen")


def test_a_logged_command_takes_its_daemons_with_it(tmp_path):
    daemon = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=1).pid)"

    done = processes.run_logged([sys.executable, "-c", daemon], None)

    assert done.ok and survivors([int(done.stdout)]) == []


def test_a_logged_command_that_prints_for_ever_runs_out_of_time():
    done = processes.run_logged(["yes"], None, timeout=0.5)

    assert done.code is None and 0 < len(done.output) <= 2**20
