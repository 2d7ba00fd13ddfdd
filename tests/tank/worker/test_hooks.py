import sys
from importlib.util import find_spec

import pytest

from tank.worker.context import HooksError, TargetInfo
from tank.worker.engines import built_in_engines
from tank.worker.hooks import Hooks
from tank.worker.loading import make_importable
from tests.support.projects import TinyProject

pytestmark = pytest.mark.fast


@pytest.fixture
def hooks(tmp_path):
    def hooks(text, encoding="utf-8"):
        (file := tmp_path / "hooks.py").write_bytes(text.encode(encoding))
        engine = built_in_engines()["iree"](TargetInfo("cpu", "local-task", []), services=None)
        engine.begin(None)
        return Hooks(engine, str(file))

    yield hooks
    sys.modules.pop("_shiptank_hooks", None)


@pytest.mark.parametrize(
    ("typed", "meant"), [("import_modle", "import_model"), ("complie", "compile")]
)
def test_a_misspelt_hook_is_refused_and_not_passed_over(hooks, typed, meant):
    with pytest.raises(HooksError, match=f'"{typed}", which is not a hook. Did you mean "{meant}"'):
        hooks(f"def {typed}(engine): ...")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_python_cannot_read_is_refused_with_the_cause(hooks, encoding):
    with pytest.raises(HooksError, match="Save it as UTF-8"):
        hooks("who = 'Zoë'\r\n", encoding)


def test_other_functions_may_stand_beside_the_hooks(hooks):
    others = "from json import loads\ndef _compile(): ...\ndef load_weights(): ...\n"

    loaded = hooks(others + "def invoke(inputs, *, target): return [target.name, inputs]")

    assert loaded.call("invoke", handle=None, inputs=[1], entry=None) == ["cpu", [1]]


def test_a_hook_file_hides_no_installed_package_not_even_a_namespace(tmp_path, monkeypatch, capsys):
    files = ["shiptank_test_space.py", "shiptank_test_helper.py"]
    TinyProject(tmp_path).write(dict.fromkeys([*files, "site/shiptank_test_space/inner.py"], ""))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])

    make_importable(tmp_path, files)

    assert find_spec("shiptank_test_helper").origin == str(tmp_path / files[1])
    assert find_spec("shiptank_test_space").submodule_search_locations
    assert "`import shiptank_test_space` gives the installed module" in capsys.readouterr().err
