"""A real pypiserver on loopback, which asks for a password."""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path

from passlib.apache import HtpasswdFile

from tests.support.servers import free_port, serving

USER = "uploader"
PASSWORD = "pypi-right-0123456789"


@dataclass(frozen=True)
class PypiServer:
    port: int
    packages: Path  # Read at every request, so emptying it resets the index.

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    @property
    def env(self):
        return {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}


@contextlib.contextmanager
def pypiserver(folder, *options, protected="update"):
    """`protected` lists what needs the password, of update, list and download."""
    server = PypiServer(free_port(), folder / "packages")
    server.packages.mkdir(parents=True)
    passwords = HtpasswdFile(folder / "htpasswd", new=True, default_scheme="apr_md5_crypt")
    for user in (USER, "__token__"):
        passwords.set_password(user, PASSWORD)
    passwords.save()
    command = [
        *(sys.executable, "-m", "pypiserver", "run", "--host=127.0.0.1", f"--port={server.port}"),
        *(f"--passwords={passwords.path}", f"--authenticate={protected}", "--backend=simple-dir"),
        # By default it sends a client on to pypi.org for a package that it lacks.
        *("--disable-fallback", *options, server.packages),
    ]
    with serving(command, server.port, folder / "pypiserver.log"):
        yield server
