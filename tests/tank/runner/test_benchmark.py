import shutil

from tests.support.timed import set_calls, timed_project


def test_a_slower_wheel_is_measured_in_turns_with_the_released_one_and_blocked(tmp_path):
    """Thirty times the work against a limit of 200%: this tests the path, and no timing."""
    project = timed_project(
        tmp_path / "project", ["square"], '[benchmark]\nthreshold = "200%"\n', calls=1
    )
    env = {"SHIPTANK_CACHE_DIR": str(tmp_path / "cache")}  # Or it waits for the other tests.
    first = project.shiptank("nightly", "--json", env=env).json
    latency = first["results"][0]["latency"]
    assert (len(latency["samples"]), latency["comparisons"]) == (20, [])
    assert latency["module_bytes"] > 0 and latency["compile_seconds"] > 0

    set_calls(project, 30)
    second = project.shiptank("nightly", "--json", env=env, expect=1).json

    assert second["reasons"] == ["1 confirmed slowdown on iree/cpu: mine/square"]
    (comparison,) = second["results"][0]["latency"]["comparisons"]
    assert (comparison["version"], len(comparison["pairs"]) >= 24) == (first["version"], True)
    assert f"slower than {first['version']}" in (project.newest_run / "summary.md").read_text()

    shutil.rmtree(project.newest_run / "results/iree.cpu/latency")
    assert "latency was not measured" in project.shiptank("publish", env=env, expect=1).stdout
