"""Result files as Google Benchmark and IREE write them."""

import json
from dataclasses import replace

from release.steps.gate import judge
from tank.model.latency import Latency
from tests.support.plans import CPU, evidence, make_plan

HOSTILE = "<script>|*x*@team"
BERT = (
    "MobileBertSquad [fp32] (TensorFlow) big-core,full-inference with IREE-Dylib-Sync "
    "@ Pixel-4 (CPU-ARMv8.2-A)"
)


def rows(name, time, unit="ms"):
    """Three repetitions around `time`, and their aggregates."""
    times = [time * 0.99, time, time * 1.01]
    own = [{"name": name, "run_type": "iteration", "real_time": t} for t in times]
    figures = {"mean": time, "median": time, "stddev": time / 100, "cv": 0.01}
    aggregates = [
        {"name": f"{name}_{kind}", "run_type": "aggregate", "aggregate_name": kind, "real_time": t}
        for kind, t in figures.items()
    ]
    return [row | {"time_unit": unit} for row in own + aggregates]


def google(path, times, unit="ms"):
    benchmarks = [row for name, time in times.items() for row in rows(name, time, unit)]
    path.write_text(json.dumps({"context": {}, "benchmarks": benchmarks}, indent=1))
    return path


def iree_entry(time, features=("fphp", "atomics"), **changes):
    device = {"model": "Pixel-4", "cpu_abi": "arm64-v8a", "gpu_name": "Adreno-640"}
    benchmark = {
        "model_name": "MobileBertSquad",
        "model_tags": ["fp32"],
        "model_source": "TensorFlow",
        "bench_mode": ["big-core", "full-inference"],
        "runner": "iree-dylib-sync",
        "device_info": device | {"cpu_features": list(features)},
    }
    results = rows("BM_forward/process_time/real_time", time)
    return {"benchmark": benchmark | changes, "context": {}, "results": results}


def iree(path, commit, *entries):
    path.write_text(json.dumps({"commit": commit, "benchmarks": entries}))
    return path


def measured(samples, commit="c" * 40):
    """A verdict of ours, in which s/one has these samples."""
    plan = make_plan(commit=commit)
    latency = Latency(suite="s", case="one", lane=CPU, digests=plan.digests(CPU), samples=samples)
    verdict = judge(plan, evidence(plan), ())
    first, *others = verdict.findings
    return replace(verdict, findings=(replace(first, latency=latency), *others))
