import py_compile
import subprocess

from tank.environments.bytecode import inherit_bytecode
from tank.environments.pythons import find_python
from tank.environments.venv import Environment


def test_bytecode_is_taken_over_only_for_a_source_with_the_same_bytes(tmp_path):
    old, new = (Environment.create(tmp_path / name, find_python()) for name in ("old", "new"))
    for environment, word in ((old, "old"), (new, "new")):
        (environment.site_packages / "same.py").write_text("WORD = 'same'\n")
        (environment.site_packages / "changed.py").write_text(f"WORD = '{word}'\n")

    def imported(environment):
        script = "import same, changed; print(changed.WORD)"
        command = [environment.python, "-Iv", "-c", script]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    imported(old)
    inherit_bytecode(new.folder, old.folder)
    done = imported(new)

    assert done.stdout == "new\n"
    assert f"matches {new.site_packages}/same.py" in done.stderr


def test_bytecode_that_python_would_not_check_is_not_taken_over(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "same.py").write_text("WORD = 'same'\n")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(tmp_path / "old/same.py", invalidation_mode=unchecked)

    inherit_bytecode(tmp_path / "new", tmp_path / "old")

    assert [path.name for path in (tmp_path / "new").iterdir()] == ["same.py"]
