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
    inherit_bytecode(new, old)
    done = imported(new)

    assert done.stdout == "new\n"
    assert f"matches {new.site_packages}/same.py" in done.stderr
