import sys

import numpy as np
import pytest

from tank.worker.context import EngineError
from tank.worker.sweep_calls import SweepCalls

ECHO = """
def invalidate_vector(vector):
    return vector["answer"] == "invalid", "too wide"

def run(answer, *, device):
    return (True, device) if answer == "device" else answer
"""
FIXTURE = """
def mesh_device_fixture():
    print("open {0}")
    yield "{0}", "its name"
    print("close {0}")
"""


@pytest.fixture
def load(tmp_path):
    calls, before = SweepCalls("cuda://1"), [*sys.path]
    (tmp_path / "modules").mkdir()

    def load_one(name, **files):
        for stem, text in files.items():
            (tmp_path / f"modules/{stem}.py").write_text(text)
        calls.load(str(tmp_path), name)
        return lambda answer: calls.call({"answer": answer})

    yield load_one
    sys.path[:] = before
    for name in [name for name in sys.modules if name.partition(".")[0] == "_sweeps"]:
        del sys.modules[name]


def test_both_of_tt_metals_answers_are_understood(load):
    call = load("m", m=ECHO)

    assert call("(True, None)")[:2] == (True, "")
    assert call(f"(numpy.{np.bool_.__name__}(False), 0.5)")[:2] == (False, "0.5")
    assert call("[(False, 'pcc'), 2_000_000]") == (False, "pcc", 2.0)
    assert call("[(True, 'pcc'), None]")[2] > 0
    assert call("'device'")[1] == "cuda://1"


@pytest.mark.parametrize(
    "answer", ["None", "True", "('False', '')", "(0.3, '')", "[((0, 1), 2), 3]"]
)
def test_an_answer_that_is_merely_true_to_python_does_not_pass(load, answer):
    with pytest.raises(EngineError, match="must return") as refused:
        load("m", m=ECHO)(answer)

    assert str(refused.value).startswith(f"run() returned {answer}.")


def test_a_vector_that_only_the_real_library_finds_invalid_does_not_pass(load):
    with pytest.raises(EngineError, match="too wide"):
        load("m", m=ECHO)("'invalid'")


def test_a_device_stays_open_while_modules_share_it(load, capsys):
    files = {"a": ECHO, "b": ECHO, "own": ECHO + FIXTURE.format("mesh")}
    load("a", _device=FIXTURE.format("chip"), **files)

    assert [load(name)("'device'")[1] for name in files] == ["chip", "chip", "mesh"]
    assert capsys.readouterr().out.splitlines() == ["open chip", "close chip", "open mesh"]
