import os

import pytest

from tank.environments.origins import Places
from tank.environments.published import published
from tank.environments.pythons import find_python
from tank.system.errors import UnavailableError
from tests.support.file_server import file_server
from tests.support.wheels import make_wheel

PAGE = """
<a href="../../my_tool-1.0-py3-none-any.whl#sha256=00">any words</a>
<a href="my-tool-1.1.tar.gz">my-tool-1.1.tar.gz</a>
<a href="my_tool-1.2-py3-none-any.whl" data-yanked="">my_tool-1.2-py3-none-any.whl</a>
<a href="my_tool-1.3-py3-none-any.whl" data-yanked="broken">my_tool-1.3-py3-none-any.whl</a>
<a href="my_tool-1.3-1-py3-none-any.whl">my_tool-1.3-1-py3-none-any.whl</a>
<a href="my_tool-1.4-cp27-cp27m-win32.whl">my_tool-1.4-cp27-cp27m-win32.whl</a>
<a href="my_tool-1.5-py3-none-any.whl" data-requires-python="&lt;3">for Python 2</a>
<a href="my_tool-1.6%2Bcpu-py3-none-any.whl" data-requires-python="three">local</a>
<a href="other-1.7-py3-none-any.whl">other-1.7-py3-none-any.whl</a>
<a href="../">up</a>
"""
ON_PAGE = {"1.0": False, "1.1": False, "1.2": True, "1.3": False, "1.6+cpu": False}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """The only index."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with file_server() as server:
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
        yield server


def versions(**places):
    found = published("my-tool", Places(**places), find_python())
    return {str(version): yanked for version, yanked in found.items()}


def test_an_index_offers_what_this_python_can_install(server):
    server.files["/simple/my-tool/"] = PAGE.encode()
    assert versions() == ON_PAGE


def test_links_add_to_the_index_whether_folder_file_or_page(server, tmp_path):
    make_wheel(tmp_path / "links", "my_tool", "2.0rc1")
    (tmp_path / "page.html").write_text('<a href="my_tool-3.0.tar.gz">3</a>')
    server.files["/links.html"] = PAGE.encode()
    links = (str(tmp_path / "links"), (tmp_path / "page.html").as_uri(), f"{server.url}/links.html")
    assert versions(find_links=links) == {**ON_PAGE, "2.0rc1": False, "3.0": False}


def test_a_package_tied_to_one_origin_is_looked_for_nowhere_else(server, tmp_path):
    make_wheel(tmp_path, "my_tool", "9")
    assert versions(sources=(("my-tool", str(tmp_path)),)) == {"9": False}
    assert server.asked == []


def test_an_index_that_is_down_is_not_taken_for_an_empty_one(server):
    server.down = True
    with pytest.raises(UnavailableError, match="503"):
        versions()
