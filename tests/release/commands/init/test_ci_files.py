import json
import os
import platform
import shlex
import shutil
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from release.cli.main import shiptank
from tests.support.command import SHIPTANK
from tests.support.fake_index import front
from tests.support.projects import PLAIN_SETTINGS, TinyProject
from tests.support.servers import installed

WORKFLOW = ".github/workflows/nightly.yml"
EVERYTHING = """
[backends.iree]
pythons = ["3.10"]
find-links = ["https://${MIRROR_LOGIN}@example.org/wheels"]
[suites.quick]
kind = "quick"
[gate]
targets = ["cpu", "a100", "mi300"]
[history]
store = "gs://bucket/history?credential=HISTORY_KEY"
[[publish]]
github = "owner/repo"
[[publish]]
index = "https://upload.pypi.org/legacy/"
"""


def init(*arguments, expect=0):
    done = CliRunner().invoke(shiptank, ["init", *map(str, arguments)])
    assert done.exit_code == expect, done.output
    return done.output


def linted(root):
    command = [installed("conda/bin/actionlint"), WORKFLOW]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return yaml.safe_load((root / WORKFLOW).read_text())


def test_the_starter_gets_a_committed_workflow_and_is_told_what_to_set_up(tmp_path):
    said = init("--starter", "--ci", "github", tmp_path / "new")

    jobs = linted(tmp_path / "new")["jobs"]
    assert [job["permissions"] for job in jobs.values()] == [{"contents": "read"}] * 3
    assert TinyProject(tmp_path / "new").git("status", "--porcelain") == ""
    assert "SHIPTANK_SOURCE" in said and 'change [history] store = ".shiptank/history"' in said


def test_the_workflow_follows_the_settings_of_a_project_below_the_top(tmp_path):
    project = TinyProject.of(tmp_path, {"my lib/shiptank.toml": EVERYTHING})
    init("--ci", "github", tmp_path / "my lib")

    workflow = linted(tmp_path)
    build, validate, publish = workflow["jobs"].values()
    assert workflow[True] == {"schedule": [{"cron": "0 5 * * *"}], "workflow_dispatch": None}
    assert workflow["defaults"]["run"]["working-directory"] == "my lib"
    assert validate["strategy"]["fail-fast"] is False
    runners = [entry["runner"][-1] for entry in validate["strategy"]["matrix"]["include"]]
    assert runners == ["ubuntu-latest", "a100", "mi300"]
    assert "!cancelled()" in publish["if"]
    assert build["permissions"] == publish["permissions"]
    assert publish["permissions"] == {"contents": "write", "id-token": "write"}
    for secret in ("HISTORY_KEY", "TWINE_PASSWORD", "SHIPTANK_WEBHOOK"):
        assert secret in json.dumps(publish) and secret not in json.dumps(validate)
    assert "secrets.MIRROR_LOGIN" in json.dumps(validate)
    assert project.read("my lib/shiptank.toml") == EVERYTHING


def test_a_target_with_shards_gets_a_job_for_each(tmp_path):
    project = TinyProject.of(tmp_path, {"shiptank.toml": EVERYTHING + "[targets.a100]\nshards = 2"})
    init("--ci", "github", tmp_path)
    init("--ci", "buildkite", tmp_path)
    wanted = ["cpu", "a100 --shard 1/2", "a100 --shard 2/2", "mi300"]

    job = linted(tmp_path)["jobs"]["validate"]
    step = next(step for step in job["steps"] if step.get("name") == "Validate")
    entries, script = job["strategy"]["matrix"]["include"], step["run"].splitlines()[-1]
    assert step["env"]["SHARD"] == "${{ matrix.shard }}"
    for entry, arguments in zip(entries, wanted, strict=True):
        env = {"VERSION": "1", "TARGET": entry["target"], "SHARD": entry["shard"]}
        said = subprocess.check_output(f"echo {script}", shell=True, env=env, text=True)
        assert said == f"shiptank validate --run 1 --target {arguments}\n"
    assert len({entry["name"] for entry in entries}) == 4

    _, *steps, publish = yaml.safe_load(project.read(".buildkite/pipeline.yml"))["steps"]
    given = [step["command"].partition("validate ")[2] for step in steps]
    assert given == [arguments.replace("--shard ", "") for arguments in wanted]
    assert publish["depends_on"][1:] == list(dict.fromkeys(step["key"] for step in steps))


def test_more_shards_than_a_github_matrix_holds_are_refused(tmp_path):
    TinyProject.of(tmp_path, {"shiptank.toml": EVERYTHING + "[targets.a100]\nshards = 255"})
    assert "add up to 257 jobs" in init("--ci", "github", tmp_path, expect=2)


def test_an_edited_file_is_never_written_over(plain_project):
    plain_project.write({".buildkite/shiptank.sh": "mine"})
    assert "already exists" in init("--ci", "buildkite", plain_project.root, expect=2)
    assert plain_project.read(".buildkite/shiptank.sh") == "mine"
    assert not (plain_project.root / ".buildkite/pipeline.yml").exists()


def test_a_store_that_would_be_lost_with_the_runner_stops_the_build(plain_project, monkeypatch):
    monkeypatch.chdir(plain_project.root)
    done = CliRunner().invoke(shiptank, ["build"], env={"SHIPTANK_DISPOSABLE_CHECKOUT": "1"})
    assert done.exit_code == 2 and "would be lost" in done.output


@pytest.fixture
def lasting(tmp_path):
    """Its stores are outside the checkout, and its check fails where BREAK is set."""
    check = PLAIN_SETTINGS.replace("import tinylib", "import os; exit('BREAK' in os.environ)")
    stores = f'[history]\nstore = "{tmp_path}/history"\n[[publish]]\nstore = "{tmp_path}/out"\n'
    return TinyProject.plain(tmp_path / "project", check + stores)


def run_job(project, name, folder, version="", **variables):
    """A job's own scripts in a new clone. Copies stand in for the artifact actions."""
    workflow = yaml.safe_load(project.read(WORKFLOW))
    temp, artifacts = folder / name, folder / "artifacts"
    project.git("clone", "--quiet", ".", str(temp / "checkout"))
    if artifacts.exists():
        shutil.copytree(artifacts, temp / "incoming")
    env = {**os.environ, **workflow["env"], **variables, "GITHUB_ACTIONS": "true", "TARGET": "cpu"}
    env["PART"] = "cpu"
    env |= {"GITHUB_OUTPUT": f"{temp}/outputs", "GITHUB_STEP_SUMMARY": f"{temp}/summary"}
    env |= {"RUNNER_TEMP": str(temp), "PATH": f"{SHIPTANK.parent}:{env['PATH']}"}
    codes = []
    for step in workflow["jobs"][name]["steps"]:
        if step.get("name", "").startswith(("Choose", "Build", "Validate", "Publish", "Pack")):
            script = ["bash", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(script, cwd=temp / "checkout", env={**env, "VERSION": version})
            codes.append(done.returncode)
            outputs = dict(line.split("=") for line in (temp / "outputs").read_text().split())
            version = version or outputs["version"]
            if outputs["unchanged"] == "true":
                break
    if (temp / "outgoing").exists():
        shutil.copytree(temp / "outgoing", artifacts, dirs_exist_ok=True)
    return codes, outputs


def test_the_workflows_scripts_block_then_publish_then_rest(lasting, tmp_path):
    init("--ci", "github", lasting.root)
    lasting.commit()
    bad, good = tmp_path / "bad", tmp_path / "good"
    version = run_job(lasting, "build", bad)[1]["version"]
    shutil.copytree(bad / "artifacts", good / "artifacts")

    with front() as slack:
        slack.replies["/hook"] = (200, {}, b"ok")
        hook = {"SHIPTANK_WEBHOOK": f"{slack.url}hook"}
        assert run_job(lasting, "validate", bad, version, BREAK="1")[0] == [1, 0]
        codes, outputs = run_job(lasting, "publish", bad, version, **hook)
        assert (codes, outputs["verdict"], outputs["published"]) == ([1], "blocked", "false")
        assert f"# BLOCKED {version}" in (bad / "publish/summary").read_text()
        assert list((tmp_path / "history").rglob("*.blocked.json"))

        assert run_job(lasting, "validate", good, version)[0] == [0, 0]
        assert run_job(lasting, "publish", good, version, **hook)[1]["published"] == "true"
    [(_, told)] = slack.seen
    assert f"BLOCKED {version}" in json.loads(told)["text"]
    codes, outputs = run_job(lasting, "build", tmp_path / "next")
    assert (codes, outputs["unchanged"]) == ([0], "true")


ONE_PLATFORM = f'platforms = ["manylinux_2_17_{platform.machine()}"]'


def test_each_platform_gets_a_job_to_build_and_one_to_validate(tmp_path):
    settings = """
    [backends.b]
    platforms = ["manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "musllinux_1_2_x86_64"]
    [suites.s]
    kind = "quick"
    [gate]
    targets = ["cpu", "a100"]
    """
    TinyProject.of(tmp_path, {"shiptank.toml": settings})

    said = init("--ci", "github", tmp_path)

    jobs = linted(tmp_path)["jobs"]
    parts, places = (jobs[name]["strategy"]["matrix"]["include"] for name in ("part", "validate"))
    runners = ["ubuntu-latest", "ubuntu-24.04-arm", "musllinux_1_2_x86_64"]
    assert [part["runner"][-1] for part in parts] == runners
    assert [place["runner"][-1] for place in places] == [*runners, "a100"]
    assert places[-1]["platform"] == "manylinux_2_28_x86_64"
    assert "label: musllinux_1_2_x86_64, a100" in " ".join(said.split())


def test_the_workflows_scripts_gather_a_part(lasting, tmp_path):
    settings = lasting.read("shiptank.toml")
    lasting.write({"shiptank.toml": settings.replace("iree]", f"iree]\n{ONE_PLATFORM}")})
    init("--ci", "github", lasting.root)
    lasting.commit()
    tag = {"PLATFORM": ONE_PLATFORM.split('"')[1]}

    version = run_job(lasting, "version", tmp_path)[1]["version"]
    for job in ("part", "build", "validate"):
        assert not any(run_job(lasting, job, tmp_path, version, **tag)[0])

    assert run_job(lasting, "publish", tmp_path, version)[1]["published"] == "true"
    assert not list((tmp_path / "build/checkout").rglob("logs/build-*"))


AGENT = """#!/bin/bash
case "$1 $2" in
"meta-data set") echo "$4" >"$KEPT/$3" ;;
"meta-data get") cat "$KEPT/$3" 2>/dev/null || true ;;
"artifact upload") cp "$3" "$KEPT" ;;
"artifact download") cp "$KEPT"/$3 "$4" ;;
*) exit 64 ;;
esac
"""
# Gives each step the shiptank under test, in place of a new installation.
PYTHON = f"""#!/bin/bash
[ "$2" = venv ] || exec {shlex.quote(str(SHIPTANK.with_name("python")))} "$@"
mkdir -p "$3/bin" && ln -s {shlex.quote(str(SHIPTANK))} "$3/bin"
ln -s "$(type -P true)" "$3/bin/pip"
"""


@pytest.mark.parametrize("backend", ["", ONE_PLATFORM], ids=["build host", "platforms"])
def test_the_buildkite_steps_carry_a_run_to_its_release(lasting, tmp_path, backend):
    settings = lasting.read("shiptank.toml").replace(
        "[backends.iree]", f"[backends.iree]\n{backend}"
    )
    lasting.write({"shiptank.toml": settings + "[targets.cpu]\nshards = 2"})
    init("--ci", "buildkite", lasting.root)
    lasting.commit()
    (tools := tmp_path / "tools").mkdir()
    for name, text in {"buildkite-agent": AGENT, "python3": PYTHON}.items():
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    env = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}", "KEPT": str(tools)}
    steps = yaml.safe_load(lasting.read(".buildkite/pipeline.yml"))["steps"]

    for step in steps:
        lasting.git("clone", "--quiet", ".", str(clone := tmp_path / step["key"]))
        variables = {**env, "SHIPTANK_SOURCE": "unused.whl"}
        subprocess.run(step["command"], shell=True, cwd=clone, env=variables, check=True)

    assert (tmp_path / "out/nightly.json").exists()
    assert len(list(tools.glob("run-results-*.tar"))) == 1  # With no tank, nothing to share.
    assert steps[-1]["allow_dependency_failure"] is True
    assert len(list(tools.glob("part-*.tar"))) == (1 if backend else 0)


def test_the_crontab_line_runs_the_nightly_with_the_users_variables(tmp_path):
    root = TinyProject.of(tmp_path / "it's new", {"setup.py": ""}).root
    init("--ci", "cron", root)
    *when, command = (root / "ci/shiptank.crontab").read_text().splitlines()[-1].split(" ", 5)

    def run():
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        return subprocess.run(command, shell=True, env=env, capture_output=True, text=True)

    assert when == ["0", "5", "*", "*", "*"]
    assert "SHIPTANK_SOURCE" in run().stderr
    TinyProject(tmp_path).write({".config/shiptank/nightly.env": f'PATH="{SHIPTANK.parent}:$PATH"'})
    assert "the tree is dirty" in run().stderr
