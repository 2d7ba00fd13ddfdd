"""Both real engines, through the installed command, on one project."""

import json

import ml_dtypes
import numpy as np
import pytest

from tank.model.target import PRESETS
from tank.runner.device_probe import probe_device
from tank.runner.evidence import read_results
from tank.system.errors import UnavailableError
from tests.support.cases import write_datasets, write_onnx_case
from tests.support.projects import IREE, SHORTFIN, TinyProject

SETTINGS = f"""
[backends.iree]
requires = {IREE}
hooks = "hooks.py"

[backends.shark]
engine = {{ default = "shortfin", a100 = "iree", h100 = "iree" }}
requires = {SHORTFIN}
hooks = "hooks.py"

[targets.vk]
device = "vulkan"

[suites.mine]
kind = "folder"
path = "cases"

[suites.listed]
kind = "models"
file = "models.toml"
"""
# Each hook takes its arguments in an order of its own.
HOOKS = """
import json, os, re
import tinylib

def note(engine, **what):
    with open(os.environ["NOTES"], "a") as file:
        about = {"engine": engine.name, "case": engine.case.id, "target": engine.target.name}
        file.write(json.dumps({**about, **what}) + "\\n")

def import_model(model, case, engine):
    note(engine, hook="import_model", saw=[case.format, model.name])
    return engine.import_model(tinylib.prepare(model))

def compile(flags, target, mlir, engine):
    module = engine.compile(mlir, flags)
    chips = {chip.decode() for chip in re.findall(rb"sm_80|gfx90a|gfx942", module.read_bytes())}
    note(engine, hook="compile", saw=[target.driver, flags[-1]], chips=sorted(chips))
    return module

def load(**given):
    note(given["engine"], hook="load", saw=sorted(given))
    return {"mine": given["engine"].load(given["module"])}

def invoke(entry, inputs, handle, engine, unused=None):
    note(engine, hook="invoke", saw=[entry, [array.tolist() for array in inputs if entry]])
    return engine.invoke(handle["mine"], inputs, entry)
"""
MLIR = """
func.func @twice(%x: tensor<2xi32>) -> tensor<2xi32> {
  %y = arith.addi %x, %x : tensor<2xi32>
  return %y : tensor<2xi32>
}
"""
MODELS = """
[models.process_wide_flag]
path = "two.mlir"
entry = "square"
compile-flags = "--iree-hal-memoization=false"
inputs = [{ shape = [2], dtype = "int32", range = [3, 3] }]
outputs = "nine.npy"

[models.no_entry]
path = "two.mlir"
inputs = [{ shape = [2], dtype = "int32" }]
outputs = "nine.npy"

[models.mistyped_flag]
path = "two.mlir"
compile-flags = "--iree-no-such-flag"
outputs = "nine.npy"
"""
BACKENDS = ["iree", "shark"]
GPUS = {"a100": "sm_80", "h100": "sm_80", "mi250": "gfx90a", "mi300": "gfx942"}


def write_cases(top):
    def add(name, kind, a, b, shape="[2]"):
        signature = f"({kind}{shape} a, {kind}{shape} b) => ({kind}{shape} y)"
        write_onnx_case(top / name, signature, "y = Add(a, b)", ([a, b], [np.asarray(a + b)]))

    add("scalar", "float", np.array(1.5, np.float32), np.array(2, np.float32), shape="")
    add("empty", "float", *[np.zeros((0, 3), np.float32)] * 2, shape="[0,3]")
    add("unsigned", "uint8", np.uint8([200, 1]), np.uint8([50, 2]))
    add("f16", "float16", np.float16([1.5, -2]), np.float16([0.25, 60000]))
    add("bfloat16", "bfloat16", *[np.array([1.5, 1e30], ml_dtypes.bfloat16)] * 2)
    add("f64", "double", np.float64([1e300, 1]), np.float64([1e300, 2]))
    flags, numbers = np.array([True, False]), np.int64([2**40, -1])
    write_onnx_case(
        top / "bool_and_int64",
        "(bool[2] a, int64[2] b) => (bool[2] y, int64[2] z)",
        "y = Not(a) z = Add(b, b)",
        ([flags, numbers], [~flags, numbers * 2]),
    )
    short, long = np.float32([1]), np.float32([1, -2, 3])
    negate = ("(float[N] x) => (float[N] y)", "y = Neg(x)")
    write_onnx_case(top / "datasets", *negate, ([short], [-short]), ([long], [-long]))
    write_onnx_case(top / "second_wrong", *negate, ([short], [-short]), ([long], [long]))
    write_datasets(top / "mlir", ([np.int32([1, -4])], [np.int32([2, -8])]))
    (top / "mlir/model.mlir").write_text(MLIR)
    write_datasets(top / "wrong_input", ([np.int32([1, 2, 3])], [np.int32([2, 4, 6])]))
    (top / "wrong_input/model.mlir").write_text(MLIR)
    write_datasets(top / "bad_mlir", ([], [np.int32([0])]))
    (top / "bad_mlir/model.mlir").write_text(MLIR.replace("addi", "addq"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = TinyProject.plain(tmp_path_factory.mktemp("engines"), SETTINGS)
    write_cases(project.root / "cases")
    np.save(project.root / "nine.npy", np.int32([9, 9]))
    two = MLIR + MLIR.replace("twice", "square").replace("addi", "muli")
    project.commit({"hooks.py": HOOKS, "models.toml": MODELS, "two.mlir": two})
    project.shiptank("build")
    return project


def validate(project, notes, *arguments, expect):
    outcome = project.shiptank(
        "validate", "--json", *arguments, expect=expect, env={"NOTES": str(notes)}
    )
    return outcome, [json.loads(line) for line in notes.read_text().splitlines()]


@pytest.fixture(scope="module")
def on_cpu(project, tmp_path_factory):
    _, notes = validate(project, tmp_path_factory.mktemp("notes") / "notes", expect=1)
    results, _ = read_results(project.newest_run)
    return {(r.lane.backend, r.case): r.last for r in results if r.lane.target == "cpu"}, notes


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "case",
    [
        *("scalar", "empty", "unsigned", "f16", "bfloat16", "f64", "bool_and_int64"),
        *("datasets", "mlir", "process_wide_flag"),
    ],
)
def test_a_right_case_passes(on_cpu, backend, case):
    attempt = on_cpu[0][backend, case]

    assert attempt.status == "pass", attempt.message


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("case", "stage", "said"),
    [
        ("second_wrong", "compare", "dataset 1: max abs error 6"),
        ("bad_mlir", "compile", "arith.addq"),
        ("mistyped_flag", "compile", "--iree-no-such-flag"),
        ("no_entry", "run", "Set `entry` to one of: "),
        ("wrong_input", "run", "shape dimension 0 mismatch"),
    ],
)
def test_a_wrong_case_fails_at_its_stage_with_the_cause(on_cpu, backend, case, stage, said):
    attempt = on_cpu[0][backend, case]

    assert (attempt.status, attempt.stage) == ("fail", stage)
    assert said in attempt.message


@pytest.mark.parametrize("engine", ["iree", "shortfin"])
def test_all_four_hooks_get_their_arguments_by_name(on_cpu, engine):
    notes = [
        n for n in on_cpu[1] if (n["engine"], n["case"]) == (engine, "listed/process_wide_flag")
    ]

    assert [(note["hook"], note["saw"]) for note in notes] == [
        ("import_model", ["mlir", "model.mlir"]),
        ("compile", ["local-task", "--iree-hal-memoization=false"]),
        ("load", ["case", "engine", "module", "target"]),
        ("invoke", ["square", [[3, 3]]]),
    ]


@pytest.mark.parametrize("backend", BACKENDS)
def test_gpu_targets_cross_compile_and_that_is_not_a_pass(project, tmp_path, backend):
    chosen = [f"--backend={backend}", *(f"--target={name}" for name in GPUS), "-t", "f16"]

    outcome, notes = validate(project, tmp_path / "notes", "--compile-only", *chosen, expect=0)

    assert outcome.results() == {
        f"{backend}/{name} mine/f16": ("incomplete", "compile") for name in GPUS
    }
    assert {n["target"]: n["chips"] for n in notes if n["hook"] == "compile"} == {
        name: [chip] for name, chip in GPUS.items()
    }
    assert not [note for note in notes if note["hook"] in ("load", "invoke")]


@pytest.mark.parametrize(("backend", "target"), [("iree", "a100"), ("shark", "mi300")])
def test_a_missing_device_is_the_machines_fault_and_no_models(project, backend, target):
    hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}

    outcome = project.shiptank(
        "validate", "--json", "--backend", backend, "--target", target, expect=3, env=hidden
    )

    assert f"no usable {target} device" in " ".join(outcome.json["reasons"])
    assert not {status for status, _ in outcome.results().values()} - {"incomplete"}


def test_the_early_look_for_a_device_names_the_remedy(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")

    with pytest.raises(UnavailableError, match=r"no usable a100 device.*validate --target a100"):
        probe_device(PRESETS["a100"])


def test_a_lane_that_the_engine_cannot_serve_is_bad_usage(project):
    outcome = project.shiptank("validate", "--backend", "shark", "--target", "vk", expect=2)

    assert "the shortfin engine cannot drive vk" in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--target", "a10"], 'Did you mean "a100"?'),
        (["--backend", "shrak"], 'Did you mean "shark"?'),
        (["--suite", "mien"], 'Did you mean "mine"?'),
        (["-t", "("], "not a valid regular expression"),
        (["--hooks", "hooks.py"], "go with wheels"),
    ],
)
def test_a_mistyped_selection_is_bad_usage(project, arguments, said):
    assert said in project.shiptank("validate", *arguments, expect=2).stderr
