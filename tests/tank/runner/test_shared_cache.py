import os
import signal
import subprocess
import time

import pytest

from tank.environments.toolchain import toolchain_digest
from tank.environments.trimming import trim
from tank.environments.venv import Environment
from tank.system.files import remove
from tank.worker.compile_cache import CompileCache
from tank.worker.context import EngineError
from tests.support.command import SHIPTANK
from tests.support.projects import HOOKS, TANK_SETTINGS, TinyProject, write_case
from tests.support.watching import eventually

WAITING_HOOK = """
def load(engine, case, module):
    import os, time
    time.sleep(600 if case.name == os.environ.get("WAIT_IN") else 0)
    return engine.load(module)
"""


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A project with a cache of its own and a shared one, and one case that does not compile."""
    folder = tmp_path_factory.mktemp("warm")
    shared = f'[cache]\nstore = "{folder / "shared"}"\n'
    project = TinyProject.with_tank(folder / "project", TANK_SETTINGS + shared)
    write_case(project.root / "tank/cases/odd", "NoSuchOperator")
    project.commit({"tank/hooks.py": HOOKS + WAITING_HOOK})
    env = {"SHIPTANK_CACHE_DIR": str(folder / "cache")}
    project.shiptank("build", env=env)
    first = project.shiptank("validate", "--json", "-j1", env=env, expect=1)
    return project, env, {result["case"]: result for result in first.json["results"]}


def validated(project, env, *arguments, expect=1):
    outcome = project.shiptank("validate", "--json", *arguments, env=env, expect=expect)
    return {result["case"]: result for result in outcome.json["results"]}


def test_imports_compiles_and_their_failures_come_from_the_cache_here_or_on_another_host(warm):
    project, env, cold = warm
    assert [result["cached"] for result in cold.values()] == [[], [], []]
    for host in ("this", "another"):
        if host == "another":
            remove(project.root.parent / "cache/v1/engine")
        again = validated(project, env)

        assert again["add"]["cached"] == ["import", "compile"]
        assert again["odd"]["cached"][-1] == cold["odd"]["stage"]
        assert [again[c][k] for c in cold for k in ("status", "message")] == [
            cold[c][k] for c in cold for k in ("status", "message")
        ]
        assert (
            cold["odd"]["message"][-30:] in (project.newest_run / again["odd"]["log"]).read_text()
        )
    assert validated(project, env, "-t", "add", "--no-cache", expect=0)["add"]["cached"] == []


def test_with_a_warm_cache_a_wheel_whose_own_code_is_broken_still_blocks(warm, tmp_path):
    project, env = warm[0].copy_to(tmp_path / "project"), warm[1]
    swapping = "import shutil\ndef prepare(model):\n    return shutil.copy({!r}, model)\n"
    wrong_model = str(project.root / "tank/cases/mul/model.onnx")
    project.commit({"src/tinylib/__init__.py": swapping.format(wrong_model)})
    project.shiptank("build", env=env)

    add = validated(project, env, "-t", "add")["add"]

    assert (add["cached"], add["status"], add["stage"]) == (
        ["import", "compile"],
        "fail",
        "compare",
    )


def test_an_interrupted_validation_goes_on_with_the_cases_that_are_left(warm, tmp_path):
    project, env = warm[0].copy_to(tmp_path / "project"), warm[1]
    results = project.newest_run / "results/iree.cpu/results.jsonl"
    results.unlink()
    waiting = {**os.environ, **env, "WAIT_IN": "mul"}
    first = subprocess.Popen([SHIPTANK, "validate", "-j2"], cwd=project.root, env=waiting)
    assert eventually(lambda: results.exists() and results.read_text().count("\n") == 2, 200)
    first.send_signal(signal.SIGKILL)
    first.wait()
    done = results.read_text()

    assert validated(project, env)["mul"]["status"] == "pass"
    assert results.read_text().startswith(done)


def test_stages_cleanup_and_lowering_as_e2eshark_spells_them(warm, tmp_path):
    project, env = warm[0].copy_to(tmp_path / "project"), warm[1]
    kept = project.newest_run / "work/iree.cpu/mine/add"

    stopped = validated(project, env, "-t", "add", "--stages", "setup", "import_model", expect=0)
    assert (stopped["add"]["status"], stopped["add"]["stage"]) == ("incomplete", "import")

    flags = ("-t", "add", "-b", "llvm-cpu", "-d", "local-sync", "--torchtolinalg")
    validated(project, env, *flags, "--cleanup", "0", expect=0)
    assert any("linalg.generic" in path.read_text() for path in kept.glob("*.mlir"))
    validated(project, env, *flags, "--cleanup", "2", expect=0)
    assert {path.suffix for path in kept.iterdir()} == {".onnx", ".bin"}

    blobs = list((warm[0].root.parent / "cache").glob("v1/blobs/*/*"))
    validated(project, env, *flags, "--cleanup", "4", expect=0)
    assert not kept.exists()
    assert sum(not blob.exists() for blob in blobs) == 1
    assert (
        "cannot run what is compiled"
        in project.shiptank("validate", "-d", "hip", env=env, expect=2).text
    )


class Work:
    """Counts its calls, and writes `output` or fails."""

    def __init__(self, folder, monkeypatch):
        monkeypatch.chdir(folder)
        self.folder, self.calls, self.error = folder, 0, None
        (folder / "input").write_text("program")

    def __call__(self, toolchain="one", flags=("--a",)):
        memo, output = (
            CompileCache(str(self.folder / "memo"), toolchain, lambda key: None),
            self.folder / "out",
        )
        output.unlink(missing_ok=True)
        memo.make("compile", [self.folder / "input"], flags, output, lambda: self._work(output))
        assert output.read_text() == "module"
        return self.calls

    def _work(self, output):
        self.calls += 1
        if self.error:
            raise self.error
        output.write_text("module")


def test_whatever_could_change_the_module_is_part_of_the_key(tmp_path, monkeypatch):
    work, spec = Work(tmp_path, monkeypatch), tmp_path / "tuning.mlir"
    assert (work(), work(), work(toolchain="two"), work(flags=["--b"])) == (1, 1, 2, 3)
    (tmp_path / "input").write_text("another program")
    assert work() == 4
    for calls, text in ((5, "old"), (6, "new")):
        spec.write_text(text)
        assert work(flags=[f"--spec={spec}"]) == calls
    for calls, features in ((7, "avx2"), (8, "avx2 avx512")):
        monkeypatch.setattr("tank.worker.compile_cache._cpu", lambda features=features: features)
        assert work(flags=["--cpu=host"]) == calls


def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    work = Work(tmp_path, monkeypatch)
    work()
    (entry,) = tmp_path.glob("memo/*/*")
    entry.write_bytes(entry.read_bytes()[:-1])

    assert (work(), work()) == (2, 2)


@pytest.mark.parametrize(
    ("error", "calls"),
    [(EngineError("bad op"), 1), (EngineError("No space left on device"), 2), (MemoryError(), 2)],
)
def test_only_a_failure_that_is_the_programs_own_is_remembered(tmp_path, monkeypatch, error, calls):
    work = Work(tmp_path, monkeypatch)
    work.error = error
    for _ in range(2):
        with pytest.raises(type(error)):
            work()

    assert work.calls == calls


def test_the_toolchain_is_known_by_its_bytes_and_not_by_where_or_as_what_it_is_installed(
    tmp_path, cache
):
    def digest(name, library):
        site = tmp_path / name / "lib/python3.11/site-packages"
        (site / "iree/compiler").mkdir(parents=True)
        (site / "iree/compiler/lib.so").write_text(library)
        (site / f"{name}.dist-info").mkdir()
        return toolchain_digest(Environment(tmp_path / name), cache)

    assert digest("a", "upstream") == digest("b", "upstream") != digest("c", "the fork")


def test_trimming_drops_the_least_recently_used_and_spares_a_blob_in_use(cache):
    old, older, in_use = (cache.blob(cache.add_bytes(bytes([k]) * 100)) for k in range(3))
    for hours, blob in ((2, old), (3, older)):
        os.utime(blob, (time.time() - hours * 3600,) * 2)

    trim(cache, 250)
    assert (older.exists(), old.exists()) == (False, True)
    trim(cache, 0)
    assert (old.exists(), in_use.exists()) == (False, True)
