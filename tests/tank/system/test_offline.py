import sys

from tank.system import processes
from tests.support.file_server import file_server

PROGRAM = """
import sys, requests
from pathlib import Path
from tank.environments.uv import check_uv, run_uv
from tank.system import offline
from tank.system.errors import InputError

offline.go_offline()
install = "pip", "install", f"--python={sys.executable}", "--target=t", f"{sys.argv[1]}/a-1.tar.gz"
for action in (
    lambda: requests.get(sys.argv[1]),
    lambda: check_uv(run_uv(*install, cwd=Path.cwd()), "install", ""),
):
    try:
        action()
    except InputError as error:
        print(error)
"""


def test_neither_a_library_nor_uv_connects(tmp_path):
    with file_server() as server:
        said = processes.run([sys.executable, "-c", PROGRAM, server.url], cwd=tmp_path).output

    assert "this needs 127.0.0.1, which --offline forbids" in said
    assert "With --offline, uv has only its cache" in said
    assert server.asked == []
