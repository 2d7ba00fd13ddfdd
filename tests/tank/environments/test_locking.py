import functools
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tank.environments.locking import resolve
from tank.environments.origins import Places
from tank.environments.pip_settings import uv_variables
from tank.environments.pythons import find_python
from tank.environments.venv import Environment
from tank.system.errors import InputError, UnavailableError
from tests.support.wheels import make_wheel


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """An index on loopback, named only in a pip.conf. It has lib 2.0, and app, which needs lib."""
    make_wheel(tmp_path / "simple/lib", "lib", "2.0")
    make_wheel(tmp_path / "simple/app", "app", head=["Requires-Dist: lib"])
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url}/simple\n")
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        yield server
        server.shutdown()


def locked(cache, wanted, without=(), **places):
    lock = resolve(wanted, find_python(), Places(**places), cache, without=without)
    return {pin.name: pin.version for pin in lock.pins}


def test_pips_index_reaches_uv_and_a_new_release_is_seen_at_once(cache, tmp_path):
    assert locked(cache, ["app"]) == {"app": "1.0", "lib": "2.0"}
    make_wheel(tmp_path / "simple/lib", "lib", "2.1")
    assert locked(cache, ["app", "lib"])["lib"] == "2.1"


def test_no_deps_and_our_own_wheels_keep_packages_out(cache):
    assert locked(cache, ["app"], no_deps=True) == {"app": "1.0"}
    assert locked(cache, ["app"], without=["lib"]) == {"app": "1.0"}


def test_a_backends_find_links_add_to_pips(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", f"{make_wheel(tmp_path / 'a', 'a').parent} /absent")
    links = (str(make_wheel(tmp_path / "b", "b").parent),)

    assert locked(cache, ["a", "b"], find_links=links) == {"a": "1.0", "b": "1.0"}


def test_pips_no_index_is_obeyed(cache, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(InputError, match="cannot resolve"):
        locked(cache, ["lib"])


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("origin", ["{folder}/fork/simple/lib", "{url}/fork/simple"])
def test_a_tied_package_comes_from_its_origin_alone(cache, tmp_path, index, origin, version):
    make_wheel(tmp_path / "fork/simple/lib", "lib", version, files={"lib/fork.py": ""})
    place = origin.format(folder=tmp_path, url=f"http://127.0.0.1:{index.server_port}")
    places = Places(sources=(("lib", place),))
    environment = Environment.create(tmp_path / "env", find_python())

    environment.install_pins(resolve(["app"], find_python(), places, cache).pins, places)

    assert (environment.site_packages / "lib/fork.py").exists()


def test_a_dependency_replaced_since_the_lock_is_refused(cache, tmp_path, monkeypatch):
    places = Places(find_links=(str(make_wheel(tmp_path / "links").parent),))
    lock = resolve(["sample"], find_python(), places, cache)
    make_wheel(tmp_path / "links", files={"sample/new.py": ""})
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "another-host"))
    environment = Environment.create(tmp_path / "env", find_python())

    with pytest.raises(InputError, match="Hash mismatch"):
        environment.install_pins(lock.pins, places)


@pytest.mark.parametrize("wanted", ["lib", "needy"])
def test_a_dependency_rebuilt_under_the_same_name_is_taken_afresh(cache, tmp_path, wanted):
    links = make_wheel(tmp_path / "links", "needy", head=["Requires-Dist: lib"]).parent
    places = Places(find_links=(str(links),))
    for night in ("first", "second"):
        make_wheel(links, "lib", "3.0", files={"lib/__init__.py": night})
        environment = Environment.create(tmp_path / night, find_python())

        environment.install_pins(resolve([wanted], find_python(), places, cache).pins, places)

        assert (environment.site_packages / "lib/__init__.py").read_text() == night


def test_an_index_that_is_down_is_not_the_users_fault(cache, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", lambda self: self.send_error(503))
    with pytest.raises(UnavailableError, match="try again"):
        locked(cache, ["lib"])


def test_pips_variables_outrank_its_files_and_uvs_own_outrank_both(tmp_path):
    file = tmp_path / "other.conf"
    file.write_text("[global]\ncert = a.pem\nproxy = http://a\n[install]\ntimeout = 9.5\n")
    given = {"PIP_CONFIG_FILE": str(file), "PIP_CERT": "b.pem", "HTTP_PROXY": "http://b"}

    found = uv_variables(given)

    wanted = {"SSL_CERT_FILE": "b.pem", "HTTPS_PROXY": "http://a", "UV_HTTP_TIMEOUT": "9"}
    assert wanted.items() <= found.items()
    assert "HTTP_PROXY" not in found
