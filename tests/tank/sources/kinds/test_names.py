import io
import shutil
import zipfile

import numpy as np
import onnx
import pytest

from tank.formats import arrays
from tank.system.errors import InputError
from tank.system.files import sha256_bytes
from tank.system.stores import open_store
from tests.support.cases import onnx_model
from tests.support.command import shiptank
from tests.support.file_server import file_server
from tests.support.samples import samples
from tests.support.stores import service_of

SUB = onnx_model("(float[N] a, float[N] b) => (float[N] y)", "y = Sub(a, b)").SerializeToString()


def tensor(*values):
    return onnx.numpy_helper.from_array(np.float32(values)).SerializeToString()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def with_weights(location="w/data.bin"):
    model = onnx_model("(float[2] a) => (float[2] y)", "y = Add(a, w)")
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[2], data_location=1)
    weight.external_data.add(key="location", value=location)
    return model.SerializeToString()


WEIGHTS = np.float32([10, 20]).tobytes()
INPUTS = {"test_data_set_0/input_0.pb": tensor(5), "test_data_set_0/input_1.pb": tensor(3)}
WHOLE = zipped({"model.onnx": SUB, **INPUTS, "test_data_set_0/output_0.pb": tensor(99)})


@pytest.fixture
def host():
    with file_server() as server:
        yield server


@pytest.fixture
def named(tmp_path, host, listed):
    def named(content=WHOLE, **table):
        (tmp_path / "list.txt").write_text("net#1\n")
        host.files["/net#1/model.onnx.zip"] = content
        usual = {
            "kind": "names",
            "file": "list.txt",
            "address": host.url + "/{name}/model.onnx.zip",
        }
        return listed(**usual | table)["net#1"]

    return named


def values(program, cache):
    (data,) = program.datasets
    return [arrays.load(t, cache).tolist() for t in (*data.inputs, *data.outputs)]


@pytest.mark.parametrize(
    ("line", "encoding"),
    [("{}\n", "utf-8"), ("{}\r\n", "utf-16"), ('"{}",,\r\n', "utf-8-sig"), ("{};\r", "utf-8")],
)
def test_e2esharks_lists_are_read_however_they_were_saved(tmp_path, listed, line, encoding):
    files = samples("e2eshark/lists/*")
    for file in files:
        text = "".join(map(line.format, file.read_text().split()))
        (tmp_path / file.name).write_bytes(text.encode(encoding))
    table = {"kind": "names", "address": "az://account/models/{name}/model.onnx.zip"}

    for file in files:
        assert [*listed(file=str(file), **table)] == file.read_text().split()
    both = listed(file=[file.name for file in files * 2], **table)
    assert both.keys() == {name for file in files for name in file.read_text().split()}


def test_the_archives_own_data_is_used_and_the_archive_is_not_kept(named, host, fetched, cache):
    case = named()
    assert host.asked == []

    assert values(fetched(case), cache) == [[5], [3], [99]]
    assert not cache.has(sha256_bytes(WHOLE))


def test_inputs_alone_get_their_outputs_from_onnxruntime(named, fetched, cache):
    files = {f"net/{name}": data for name, data in {"net.onnx": SUB, **INPUTS}.items()}

    assert values(fetched(named(zipped(files))), cache) == [[5], [3], [2]]


def test_a_bare_model_gets_default_dimensions_and_ranges(named, fetched, cache):
    table = {"default-dim": 3, "float-range": [7, 7], "ranges": {"b*": [2, 2]}}

    assert values(fetched(named(SUB, **table)), cache) == [[7] * 3, [2] * 3, [5] * 3]


def test_weights_come_out_of_the_archive(named, fetched, cache):
    archive = zipped({"model.onnx": with_weights(), "w/data.bin": WEIGHTS, "other": b"unused"})

    program = fetched(named(archive, ranges={"a": [1, 1]}))

    assert program.files.keys() == {"model.onnx", "w/data.bin"}
    assert values(program, cache) == [[1, 1], [11, 21]]


@pytest.mark.parametrize(
    ("content", "table", "said"),
    [
        (None, {}, "answered 404"),
        (b"<html>Sign in</html>", {}, "not a valid ONNX model"),
        (WHOLE[:-30], {}, "not a readable zip"),
        (zipped({"a.onnx": SUB, "b.onnx": SUB}), {}, "holds a.onnx, b.onnx"),
        (zipped({"model.onnx": with_weights()}), {}, "lacks"),
        (zipped({"model.onnx": with_weights("../w")}), {}, "outside its folder"),
        (WHOLE, {"unpack-limit": len(SUB) + 1}, "more than the limit"),
        (WHOLE, {"sha256": {"net#1": "0" * 64}}, "its settings say 000"),
        (WHOLE, {"address": "models/${name}.zip"}, "must hold {name}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_is_refused(named, fetched, content, table, said):
    with pytest.raises(InputError, match=said):
        fetched(named(content, **table))


def test_a_name_cannot_leave_the_pattern(tmp_path, listed):
    (tmp_path / "list.txt").write_text("fine\n../other\n")

    with pytest.raises(InputError, match=r"list\.txt, line 2"):
        listed(kind="names", file="list.txt", address="/models/{name}.zip")


def test_the_first_download_is_remembered_until_a_digest_says_otherwise(named, fetched, cache):
    fetched(named())
    shutil.rmtree(cache.root / "blobs")
    other = zipped({"model.onnx": SUB, **INPUTS, "test_data_set_0/output_0.pb": tensor(1)})

    with pytest.raises(InputError, match=f"its first download had {sha256_bytes(WHOLE)}"):
        fetched(named(other))
    assert values(fetched(named(other, sha256={"net#1": sha256_bytes(other)})), cache)[2] == [1]


@pytest.mark.parametrize("relative", [True, False])
def test_a_folder_serves_and_the_projects_own_is_pinned(named, fetched, tmp_path, cache, relative):
    (tmp_path / "net#1.zip").write_bytes(WHOLE)
    case = named(address="{name}.zip" if relative else f"{tmp_path}/{{name}}.zip")

    assert values(fetched(case), cache) == [[5], [3], [99]]
    assert (case.spec["sha256"] == sha256_bytes(WHOLE)) is relative
    assert (tmp_path / "net#1.zip").exists()


def test_azure_is_read_with_e2esharks_variable(named, fetched, tmp_path, cache, monkeypatch):
    (tmp_path / "azurite").mkdir()
    with service_of("az", tmp_path / "azurite") as azure:
        monkeypatch.setenv("AZ_PRIVATE_CONNECTION", azure.connection_string())
        top, signed = azure.new_store(), "?credential=AZ_PRIVATE_CONNECTION"
        open_store(top + signed, tmp_path).put("net#1/model.onnx.zip", WHOLE)

        program = fetched(named(address=top + "/{name}/model.onnx.zip" + signed))

    assert values(program, cache) == [[5], [3], [99]]


def test_offline_serves_what_is_cached_and_names_what_is_not(host, tmp_path):
    host.files |= {"/one": WHOLE, "/two": WHOLE}
    (tmp_path / "list.txt").write_text("one two")
    suite = f'kind = "names"\nfile = "list.txt"\naddress = "{host.url}/{{name}}"\n'
    (tmp_path / "shiptank.toml").write_text(f"[backends.iree]\n[suites.s]\n{suite}")
    shiptank("tank", "fetch", "-t", "one", "--digests", "sums.txt", cwd=tmp_path)

    answer = shiptank("tank", "fetch", "--offline", "--json", cwd=tmp_path, expect=2).json

    assert answer["fetched"] == ["s/one"]
    assert "/two is not in the cache, and --offline forbids" in answer["errors"]["s/two"]
    assert len(host.asked) == 1
    assert (tmp_path / "sums.txt").read_text() == f"{sha256_bytes(WHOLE)}  one\n"


def test_a_file_of_digests_pins_its_names(named, tmp_path):
    (tmp_path / "sums.txt").write_text(f"# ours\n{'A' * 64}  net#1\n")
    assert named(digests="sums.txt").spec["sha256"] == "a" * 64

    (tmp_path / "sums.txt").write_text("abc  net#1\n")
    with pytest.raises(InputError, match=r"sums\.txt, line 1"):
        named(digests="sums.txt")


@pytest.fixture
def model(tmp_path, listed):
    def model(text):
        np.save(tmp_path / "y.npy", np.float32([7, 8]))
        (tmp_path / "models.toml").write_text(f'[models.m]\noutputs = "y.npy"\n{text}')
        return listed(kind="models", file="models.toml")["m"]

    return model


def test_weights_beside_a_local_model_are_found_and_pinned(model, fetched, tmp_path):
    (tmp_path / "net").mkdir()
    (tmp_path / "net/m.onnx").write_bytes(with_weights("./data.bin"))
    (tmp_path / "net/data.bin").write_bytes(WEIGHTS)
    case = model('path = "net/m.onnx"')

    assert fetched(case).files["data.bin"] == sha256_bytes(WEIGHTS)
    (tmp_path / "net/data.bin").write_bytes(bytes(8))
    assert model('path = "net/m.onnx"').fingerprint != case.fingerprint


def test_weights_in_a_models_archive_need_the_archives_digest(model, fetched, host):
    host.files["/m.zip"] = zipped({"in/m.onnx": with_weights(), "in/w/data.bin": WEIGHTS})
    entry = f'url = "{host.url}/m.zip"\nfile = "in/m.onnx"\nsha256 = '

    with pytest.raises(InputError, match="or give the archive's `sha256`"):
        fetched(model(f'{entry}"{sha256_bytes(with_weights())}"'))
    program = fetched(model(f'{entry}"{sha256_bytes(host.files["/m.zip"])}"'))
    assert program.files["w/data.bin"] == sha256_bytes(WEIGHTS)
