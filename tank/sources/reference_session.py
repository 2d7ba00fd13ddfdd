"""onnxruntime as the reference. Only for child processes: it can crash, and holds memory."""

from typing import Any


def reference_session(model: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # The graph as written is the reference. Fusions would put onnxruntime's own errors in it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
