import sys

import pytest

from tank.worker.context import HooksError, Target
from tank.worker.engines import open_engine
from tank.worker.hooks import Hooks


@pytest.fixture
def hooks(tmp_path):
    def hooks(text):
        (file := tmp_path / "hooks.py").write_text(text)
        engine = open_engine("iree", Target("cpu", "local-task", []), support=None)
        engine.begin(None)
        return Hooks(engine, str(file))

    yield hooks
    del sys.modules["_shiptank_hooks"]


@pytest.mark.parametrize(
    ("typed", "meant"), [("import_modle", "import_model"), ("complie", "compile")]
)
def test_a_misspelt_hook_is_refused_and_not_passed_over(hooks, typed, meant):
    with pytest.raises(HooksError, match=f'"{typed}", which is no hook. Did you mean "{meant}"'):
        hooks(f"def {typed}(engine): ...")


def test_other_functions_may_stand_beside_the_hooks(hooks):
    others = "from json import loads\ndef _compile(): ...\ndef load_weights(): ...\n"

    loaded = hooks(others + "def invoke(inputs, *, target): return [target.name, inputs]")

    assert loaded.call("invoke", handle=None, inputs=[1], entry=None) == ["cpu", [1]]
