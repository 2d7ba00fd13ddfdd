"""A real OpenSearch on loopback."""

import contextlib
import os
import pwd
import shutil
import tempfile
from pathlib import Path

import requests

from tank.system.files import link_or_copy
from tests.support.servers import free_port, installed, serving

# Of its modules only the HTTP server, and of Java's compilers only the quick one: it starts sooner.
_PARTS = ("bin", "lib", "agent", "modules/transport-netty4")
_JAVA = """
-Xms256m
-Xmx256m
-XX:TieredStopAtLevel=1
-XX:+UseSerialGC
-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}
-javaagent:agent/opensearch-agent.jar
"""


@contextlib.contextmanager
def opensearch(folder):
    """Yields its address. Its log goes to `folder`, which only its owner may enter."""
    program, port = installed("opensearch/libexec/opensearch"), free_port()
    with tempfile.TemporaryDirectory(prefix="opensearch-", ignore_cleanup_errors=True) as name:
        home = Path(name)
        for part in _PARTS:
            shutil.copytree(program / part, home / part, copy_function=_link)
        shutil.copytree(installed("opensearch/lib"), home / "java", True, copy_function=_link)
        shutil.copytree(program / "config", home / "config")
        (home / "config/jvm.options").write_text(_JAVA)
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [home / "bin/opensearch", *(f"-E{key}={v}" for key, v in settings.items())]
        env = {"OPENSEARCH_JAVA_HOME": f"{home}/java/jvm", "OPENSEARCH_TMPDIR": name}
        options = {"cwd": home, "env": {**env, "PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:  # OpenSearch refuses to run as root.
            user = pwd.getpwnam("nobody")
            for path in (home, home / "config"):
                os.chown(path, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        with serving(command, port, folder / "opensearch.log", **options):
            url = f"http://127.0.0.1:{port}"
            requests.get(f"{url}/_cluster/health?wait_for_status=yellow&timeout=60s", timeout=90)
            yield url


def _link(source, path):
    link_or_copy(Path(source), Path(path))
