import numpy as np
import onnx
import pytest

from tank.runner.evidence import read_results
from tank.worker.context import EngineError
from tank.worker.onnx_weights import Weights
from tests.support.cases import onnx_model, write_datasets
from tests.support.projects import HOOKS, TANK_SETTINGS, TinyProject

WEIGHTS = np.arange(8192, dtype=np.float32)


def write_model(folder, weights):
    """Its shape is external too, and shape inference must read that."""
    body = "sum = Add(x, w) flat = Reshape(sum, shape) y = Neg(flat)"
    model = onnx_model("(float[8192] x) => (float[2,4096] y)", body)
    for name, array in {"shape": np.int64([2, 4096]), "w": weights}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    (folder / "weights.bin").unlink(missing_ok=True)
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", **external)
    return (folder / "model.onnx").read_bytes()


def test_external_weights_are_imported_and_changed_ones_miss_the_cache(tmp_path):
    project = TinyProject.plain(tmp_path, TANK_SETTINGS)
    models = set()
    # One at a time, by name: "same" finds what "first" left in the cache.
    for name, weights in {"first": WEIGHTS, "other": WEIGHTS + 1, "same": WEIGHTS}.items():
        folder = tmp_path / "tank/cases" / name
        write_datasets(folder, ([WEIGHTS], [-(WEIGHTS + weights).reshape(2, -1)]))
        models.add(write_model(folder, weights))
    project.commit({"tank/hooks.py": HOOKS})

    project.shiptank("nightly", "--no-publish", "-j1")

    cached = {r.case: "import" in r.last.cached for r in read_results(project.newest_run)[0]}
    assert len(models) == 1
    assert cached == {"first": False, "other": False, "same": True}


@pytest.mark.parametrize(
    ("location", "said"),
    [
        ("absent.bin", "not a file in its folder"),
        ("../outside.bin", "not a file in its folder"),
        ("short.bin", "short.bin has 4 bytes"),
    ],
)
def test_weights_that_are_missing_cut_short_or_elsewhere_are_refused(tmp_path, location, said):
    (folder := tmp_path / "case").mkdir()
    proto = onnx.load_from_string(write_model(folder, WEIGHTS))
    (folder / "short.bin").write_bytes(b"1234")
    (tmp_path / "outside.bin").write_bytes((folder / "weights.bin").read_bytes())
    proto.graph.initializer[1].external_data[0].value = location

    with pytest.raises(EngineError, match=said):
        Weights(folder / "model.onnx").inline_small(proto)
