import pytest

from release.steps.checks.output import all_skipped, hints
from tank.model.plan import Check
from tank.system.processes import Finished
from tests.support.projects import TinyProject

pytestmark = pytest.mark.fast

ABSENT = "E   ModuleNotFoundError: No module named '{}'\n"


def finished(output, code=1):
    return Finished("pytest", code, output, output)


@pytest.mark.parametrize(
    ("when", "output", "code", "said"),
    [
        ("installed", "FAILED t/a.py::test_x[1 2] - no\nERROR t/b.py\n", 1, "a.py::test_x, t/b.py"),
        ("installed", "\x1b[31mFAILED\x1b[0m t/a.py::\x1b[1mtest_x\x1b[0m\n", 1, "t/a.py::test_x"),
        ("installed", ABSENT.format("yaml"), 2, "needs yaml, add that package"),
        ("installed", ABSENT.format("lib.inner"), 2, "wheel lacks lib.inner"),
        ("source", ABSENT.format("lib"), 2, 'when = "installed"'),
        ("installed", "E   assert '20261225.2'.startswith('1.')\n", 1, 'scheme = "dev"'),
        ("installed", "no tests ran in 0.01s\n", 5, "`run`"),
        ("installed", "cannot run tox: No such file or directory", 127, "`requires`"),
        ("installed", "", None, "`timeout`"),
    ],
)
def test_a_failure_comes_with_what_to_do(tmp_path, when, output, code, said):
    TinyProject(tmp_path).write({"src/lib/__init__.py": ""})

    (clue,) = hints(Check(name="tests", when=when), finished(output, code), tmp_path)

    assert said in clue


@pytest.mark.parametrize(
    ("last", "is_fault"),
    [
        ("3 skipped in 0.01s", True),
        ("===== 3 skipped, 1 warning in 61.20s (0:01:01) =====", True),
        ("1 passed, 3 skipped in 0.01s", False),
        ("", False),
    ],
)
def test_skipping_every_test_is_no_pass(last, is_fault):
    assert bool(all_skipped(finished(f"{last}\n", 0))) is is_fault
