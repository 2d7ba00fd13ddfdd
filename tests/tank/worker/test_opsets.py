"""Old opsets are raised for IREE, unless a hook, the suite or its settings say otherwise."""

import numpy as np
import onnx
import pytest

from tank.runner.evidence import read_results
from tank.sources import SOURCES
from tank.sources.base import Suite
from tank.worker.opsets import opset_of, write_upgraded
from tests.support.cases import onnx_model, write_datasets
from tests.support.projects import IREE, TinyProject

X = np.float32([1, 2])
SETTINGS = f"""
[backends.plain]
requires = {IREE}

[backends.hooked]
requires = {IREE}
hooks = "hooks.py"
"""
SUITES = {"usual": "", "off": "upgrade-opset = false", "on": "upgrade-opset = 18"}


def old_model(body="y = Unsqueeze<axes=[0]>(x)"):
    model = onnx_model("(float[2] x) => (float[1,2] y)", body)
    model.opset_import[0].version = 9
    return model


@pytest.mark.fast
def test_the_opset_is_that_of_onnxs_own_domain(tmp_path):
    model = old_model()
    model.opset_import.insert(0, onnx.helper.make_opsetid("ai.onnx.ml", 300))
    onnx.save(model, path := tmp_path / "model.onnx")
    assert opset_of(path) == 9

    for damaged in (b"", b"version https://git-lfs.", model.SerializeToString()[:20]):
        path.write_bytes(damaged)
        assert opset_of(path) is None


@pytest.mark.fast
def test_external_weights_stay_in_their_file(tmp_path):
    model = old_model("s = Add(x, w) y = Unsqueeze<axes=[0]>(s)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    onnx.save(model, tmp_path / "a.onnx", save_as_external_data=True, size_threshold=0)

    write_upgraded(tmp_path / "a.onnx", 17, newer := tmp_path / "b.onnx")

    assert opset_of(newer) == 17
    assert onnx.load(newer, load_external_data=False).graph.initializer[0].external_data
    assert onnx.load(newer).graph.initializer[0].raw_data == X.tobytes()


@pytest.mark.fast
def test_a_model_that_onnx_cannot_convert_is_left_as_it_is(tmp_path, capsys):
    onnx.save(old_model("y = NoSuchOperator(x)"), tmp_path / "a.onnx")

    write_upgraded(tmp_path / "a.onnx", 17, tmp_path / "b.onnx")

    assert opset_of(tmp_path / "b.onnx") == 9
    assert "keeps its opset" in capsys.readouterr().err


@pytest.mark.fast
@pytest.mark.parametrize(("table", "opset"), [({}, 0), ({"upgrade-opset": True}, 17)])
def test_a_conformance_case_is_raised_only_if_asked(tmp_path, table, opset):
    source = SOURCES.load("onnx-node")
    settings = source.settings.parse({"kind": "onnx-node", **table}, "shiptank.toml")

    assert source.opset_for(Suite("s", settings, tmp_path).case("test_add", {})) == opset


def test_a_hook_gets_the_model_as_it_is_unless_the_suite_asks(tmp_path):
    suites = [f'[suites.{n}]\nkind = "folder"\npath = "cases"\n{s}\n' for n, s in SUITES.items()]
    project = TinyProject.plain(tmp_path, SETTINGS + "".join(suites))
    write_datasets(project.root / "cases/old", ([X], [X[None]]))
    onnx.save(old_model(), project.root / "cases/old/model.onnx")
    project.commit(
        {"hooks.py": "def import_model(engine, model): return engine.import_model(model)"}
    )
    project.shiptank("build")

    project.shiptank("validate", expect=1)

    results = read_results(project.newest_run)[0]
    passed = {(r.lane.backend, r.suite) for r in results if r.last.status == "pass"}
    assert len(results) == 6
    assert passed == {("plain", "usual"), ("plain", "on"), ("hooked", "on")}
