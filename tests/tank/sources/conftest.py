import http.server
import threading

import pytest

from tank.sources import SOURCES, fetch_case, list_cases


@pytest.fixture
def listed(tmp_path, cache):
    """Lists one suite of the project in `tmp_path`."""

    def listed(**table):
        settings = SOURCES.load(table["kind"]).settings.parse(table, "shiptank.toml")
        return {case.name: case for case in list_cases({"s": settings}, tmp_path, cache)}

    return listed


@pytest.fixture
def fetched(tmp_path, cache):
    return lambda case: fetch_case(case, cache, root=tmp_path).work


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        queue = self.server.replies
        reply = queue.pop(0) if queue[1:] else queue[0]
        status, body = (reply, b"") if isinstance(reply, int) else (200, reply)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """Gives its `replies` in turn, each a status or a body, and the last one from then on."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.asked = [404], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
