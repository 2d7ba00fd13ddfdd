"""Small cases on disk, written from ONNX's text syntax."""

import onnx


def onnx_model(signature, body):
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    return onnx.parser.parse_model(f"{header} main {signature} {{ {body} }}")


def write_datasets(folder, *datasets):
    """Each dataset is a list of inputs and a list of expected outputs."""
    for number, (inputs, outputs) in enumerate(datasets):
        data = folder / f"test_data_set_{number}"
        data.mkdir(parents=True)
        for side, arrays in (("input", inputs), ("output", outputs)):
            for k, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{side}_{k}.pb")


def write_onnx_case(folder, signature, body, *datasets):
    write_datasets(folder, *datasets)
    onnx.save(onnx_model(signature, body), folder / "model.onnx")
