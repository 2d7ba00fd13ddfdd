import os
import subprocess

import pytest

from tank.environments import cached, pythons
from tank.environments.origins import Places
from tank.environments.pythons import find_python
from tank.environments.trimming import trim
from tank.model.lock import Pin
from tests.support.wheels import make_wheel, second_python


@pytest.fixture
def use(cache, tmp_path, monkeypatch):
    """Opens a cached environment. `use.fills` has an entry for each time that one was made."""
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    wheel = make_wheel(tmp_path / "links", files={"sample/__init__.py": "good = 1"})

    def fill(environment):
        use.fills.append(environment)
        environment.install_pins([Pin(name="sample", version="1.0")], Places((str(wheel.parent),)))

    def use(key="key"):
        return cached.cached_environment(find_python(), [key], fill, cache)

    use.fills = []
    return use


def test_an_environment_that_was_only_used_is_used_again(use):
    for _ in range(2):
        with use() as environment:
            subprocess.run([environment.python, "-Ic", "import sample"], check=True)

    assert len(use.fills) == 1


def edit_keeping_the_date(module):
    before = module.stat()
    module.write_text("good = 0")
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        edit_keeping_the_date,
        lambda module: module.unlink(),
        lambda module: module.with_name("more.py").touch(),
        lambda module: (module.parents[4] / "bin/iree-compile").touch(),
    ],
    ids=["edited", "removed", "added", "script"],
)
def test_a_changed_environment_is_made_again_without_the_change(use, change):
    with use() as environment:
        module = environment.site_packages / "sample/__init__.py"
    change(module)

    with use():
        assert (len(use.fills), module.read_text()) == (2, "good = 1")


def test_old_environments_go_unless_they_are_in_use(use, monkeypatch):
    monkeypatch.setattr(cached, "KEPT", 1)
    with use("busy") as busy:
        with use("idle") as idle:
            pass
        with use("new"):
            assert (busy.folder.exists(), idle.folder.exists()) == (True, False)


def test_the_caches_size_counts_environments_and_spares_one_in_use(use, cache):
    with use("old") as old, use("new") as new:
        pass
    sizes = [size for _, size, _ in cached.finished_environments(cache)]

    trim(cache, sum(sizes))
    assert (old.folder.exists(), new.folder.exists()) == (True, True)
    trim(cache, sum(sizes) - 1)
    assert (old.folder.exists(), new.folder.exists()) == (False, True)
    with use("new"):
        trim(cache, 0)
        assert new.folder.exists()


def test_a_half_made_environment_goes_unless_it_is_being_made(cache):
    killed, making = (cache.root / "envs" / name for name in ("killed", "making"))
    for folder in (killed, making):
        (folder / "lib").mkdir(parents=True)

    with cache.lock("env-making"):
        trim(cache, 10**12)

    assert (killed.exists(), making.exists()) == (False, True)


def test_a_python_named_by_path_is_found_again_by_its_version(monkeypatch):
    monkeypatch.setattr(pythons, "_named", {})
    named = find_python(str(second_python().path))
    monkeypatch.setattr(pythons, "_candidates", lambda version: [])
    pythons._search.cache_clear()

    assert find_python(named.version) == named
