"""What each page's commands presume. A scene arranges it, and yields to have them typed."""

import contextlib
import shutil
import subprocess
import sys

import numpy as np

from tests.support.azurite import azurite
from tests.support.benchmark_files import google
from tests.support.fake_gcs import FakeGcs
from tests.support.fake_github import FakeGitHub
from tests.support.fake_github.server import Repository
from tests.support.manual import CHECKOUT, STARTER, blocks
from tests.support.projects import HOOKS, TinyProject, write_case
from tests.support.servers import free_port, serving
from tests.support.wheels import make_wheel

SCENES = {}


def scene(page):
    def register(arrange):
        SCENES[page] = contextlib.contextmanager(arrange)
        return arrange

    return register


@contextlib.contextmanager
def buckets(reader, *names):
    with FakeGcs() as gcs:
        reader.env |= gcs.env()
        reader.swaps |= {f"gs://{name}": gcs.new_store(public=True) for name in names}
        yield gcs


@scene("README")
def a_project_that_is_new_to_shiptank(reader, commands):
    new = TinyProject.plain(reader.project.root.parent / "new")
    shutil.copytree(reader.project.newest_run / "wheels/iree", new.root / "dist")
    (new.root / "shiptank.toml").unlink()
    new.commit({".gitignore": "dist"})
    reader.project = new
    reader.swaps["shiptank init"] = "shiptank init && git add --all && git commit -qm Settings"
    reader.swaps[" NAME"] = f" --target {new.root.parent / 'site'} tiny-shiptank-test"
    yield


@scene("bisect")
def a_commit_that_breaks_a_case(reader, commands):
    breaking = "(engine, model, case):\n    assert case.name != 'minilm'"
    reader.project.commit({"tank/hooks.py": HOOKS.replace("(engine, model):", breaking)})
    reader.project.shiptank("nightly", expect=1)
    reader.swaps |= {
        "test_sigmoid": "minilm",
        # The real search installs six compilers. This one ends at the first, where the case passes.
        "test_attention_3d_gqa_expanded": "models/bert",
        "--bad 3.9.0": "--bad 3.14.0",
    }
    reader.exits["shiptank bisect test_attention"] = 1
    yield


@scene("commands")
def wheels_from_anywhere(reader, commands):
    root = reader.project.root
    shutil.copytree(reader.project.newest_run / "wheels/iree", root / "dist")
    wheel = make_wheel(
        root.parent / "mine", "tinylib", files={"tinylib/__init__.py": "prepare = str"}
    )
    (root / "hooks.py").write_text(HOOKS)
    fetch = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", root.parent]
    subprocess.run([*fetch, "iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0"], check=True)
    reader.swaps |= {
        "shiptank validate iree_base": "cd .. && shiptank validate iree_base",
        "mylib.whl": wheel,
        "--python 3.12": "--python {}.{}".format(*sys.version_info),
    }
    yield


@scene("cluster")
def a_scheduler_and_workers_on_loopback(reader, commands):
    port, quiet = free_port(), "--no-dashboard --dashboard-address 127.0.0.1:0"
    reader.swaps |= {
        "--host 10.0.0.1": f"--host 127.0.0.1 --port {port} {quiet}",
        "--memory-limit": f"--host 127.0.0.1 {quiet} --memory-limit",
        "10.0.0.1:8786": f"127.0.0.1:{port}",
    }
    with contextlib.ExitStack() as servers:
        while commands[0].startswith("dask"):
            log = reader.project.root.parent / f"dask{len(commands)}.log"
            servers.enter_context(serving(reader.shell(commands.pop(0)), port, log, **reader.place))
        reader.env["DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT"] = "3m"
        yield


@scene("dashboard")
def a_bucket(reader, commands):
    with buckets(reader, "bucket"):
        yield


@scene("gate")
def a_failing_model_and_a_list_of_irees(reader, commands):
    project = reader.project
    write_case(project.root / "tank/cases/minilm", "Add", expected=np.float32([0, 0, 0, 0]))
    listed = '{"expected_run_failures": ["onnx/node/generated/bert"]}'
    project.commit({"onnx_ops_cpu_llvm_sync.json": listed})
    project.shiptank("nightly", expect=1)
    yield


@scene("large-tanks")
def a_run_in_a_bucket(reader, commands):
    with buckets(reader, "bucket"):
        reader.types("shiptank build --run-store gs://bucket/runs")
        yield


@scene("pull-requests")
def a_pull_request_on_buildkite(reader, commands):
    project = reader.project
    (project.root / "results").mkdir()
    for name, time in {"results/cpu.json": 1.0, "old.json": 1.0, "new.json": 2.0}.items():
        google(project.root / name, {"BM_matmul": time})
    with FakeGitHub() as hub:
        hub.repositories["owner/repo"] = pulls = Repository("owner/repo", threads={1: []})
        reader.env |= {
            "GITHUB_TOKEN": hub.token,
            "GITHUB_API_URL": hub.api_url,
            "BUILDKITE_REPO": "git@forge.invalid:owner/repo.git",
            "BUILDKITE_PULL_REQUEST": "1",
            "BUILDKITE_COMMIT": project.git("rev-parse", "HEAD"),
        }
        yield
    assert len(pulls.threads[1]) == 1


@scene("releases")
def two_stable_releases(reader, commands):
    reader.types("shiptank promote 20261224.1 --as 1.2.0")
    reader.types("shiptank promote 20261225.1 --as 1.2.1")
    yield


@scene("reports")
def reports_of_other_jobs(reader, commands):
    project = reader.project
    shutil.copytree(project.root / ".shiptank/runs", project.root / "runs")
    project.write({"nlp.json": '{"gpt2": "PASS"}', "old.json": '{"vit": "compilation"}'})
    project.write({"vision.json": '{"vit": "PASS"}'})
    for name in ("vision.md", "summary.md"):
        merge = "shiptank report merge --sources vision.json --output merged.json --report"
        reader.types(f"{merge} --report-file {name}")
    yield


@scene("repro")
def a_wrong_result(reader, commands):
    write_case(reader.project.root / "tank/cases/test_det_2d", expected=np.float32([0, 0, 0, 0]))
    reader.project.commit()
    reader.project.shiptank("nightly", expect=1)
    yield


@scene("shark-tank")
def the_pytest_files_and_a_bucket(reader, commands):
    files = ("tank/test_models.py", "tank/conftest.py")
    reader.project.commit({name: (STARTER / name).read_text() for name in files})
    with buckets(reader, "bucket"):
        yield


@scene("stores")
def a_public_bucket_and_container(reader, commands):
    project, folder = reader.project, reader.project.root.parent
    with buckets(reader, "ci", "BUCKET") as gcs, azurite(folder / "azurite") as azure:
        bucket, container = reader.swaps["gs://BUCKET"], azure.new_store(public=True)
        on_a100 = '[gate]\ntargets = "a100"\n'
        more = "".join(f'[[publish]]\nstore = "{store}"\n' for store in (bucket, container))
        project.commit({"shiptank.toml": project.read("shiptank.toml") + more + on_a100})
        reader.env |= azure.env() | {"PIP_NO_DEPS": "1", "PIP_TARGET": str(folder / "site")}
        reader.swaps |= {
            "https://storage.googleapis.com/BUCKET": f"http://127.0.0.1:{gcs.port}/{bucket[5:]}",
            "https://ACCOUNT.blob.core.windows.net/CONTAINER": azure.url(container),
            " NAME": " tiny-shiptank-test",
        }
        commands.sort(key=lambda command: command.startswith("pip"))
        yield


@scene("sweeps")
def the_pages_own_settings_and_module(reader, commands):
    page, project = CHECKOUT / "docs/reference/sweeps.md", reader.project
    settings = project.read("shiptank.toml") + blocks(page, "toml")[0]
    module = blocks(page, "python")[0]
    project.commit({"shiptank.toml": settings, "tank/sweeps/examples/unary.py": module})
    yield
