"""The fake's transport: routes, tokens, paging and injected faults."""

import contextlib
import itertools
import json
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.fake_github.description import description

ROUTES = []


def route(method, path):
    """Serves a path of the description. The function gets the request, and the path's parts."""
    pattern = re.sub(r"\{(\w+)\}", lambda found: f"(?P<{found[1]}>{_shape(found[1])})", path)

    def add(serve):
        ROUTES.append((method, path, re.compile(pattern), serve))
        return serve

    return add


def _shape(name):
    return r"\d+" if name.endswith("_id") else ".+" if name in ("ref", "tag") else "[^/]+"


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


class RefusedError(Exception):
    def __init__(self, status, message, **error):
        body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        self.reply = Reply(status, body | ({"errors": [error]} if error else {}))


@dataclass
class Request:
    hub: "FakeGitHub"
    method: str
    path: str
    query: dict
    headers: object
    data: bytes

    @property
    def json(self):
        return json.loads(self.data or b"{}")

    @property
    def origin(self):
        return f"http://{self.headers['Host']}"

    @property
    def token(self):
        return self.headers.get("Authorization", "").partition(" ")[2]

    @property
    def may_write(self):
        return self.token in (self.hub.token, self.hub.workflow_token)

    def repository(self, owner, repo):
        found = self.hub.repositories.get(f"{owner}/{repo}")
        if found is None or (found.private and not self.token):
            raise RefusedError(404, "Not Found")
        return found

    def page_of(self, items, shown):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        if (page - 1) * size >= 1000:
            raise RefusedError(422, "Only the first 1000 results are available.")
        after = f"{self.origin}{self.path}?{urlencode({**self.query, 'page': page + 1})}"
        links = {"Link": f'<{after}>; rel="next"'} if page * size < len(items) else {}
        return Reply(200, [shown(item) for item in items[(page - 1) * size : page * size]], links)


@dataclass
class Repository:
    name: str
    private: bool = False
    immutable: bool = False
    head: str = ""
    commits: set = field(default_factory=set)
    workflows: dict = field(default_factory=dict)  # By commit: each file's blob and path.
    tags: dict = field(default_factory=dict)  # A name, and a commit or a key of `annotated`.
    annotated: dict = field(default_factory=dict)
    releases: list = field(default_factory=list)
    latest: int | None = None
    threads: dict = field(default_factory=dict)  # A pull request's number, and its comments.


class FakeGitHub:
    token = "fake-token-that-may-write"
    read_token = "fake-token-that-may-only-read"
    workflow_token = "fake-token-that-may-modify-workflows"
    workflow_refusal = 403  # GitHub answers some kinds of token with 404.

    def __init__(self):
        self.repositories = {}
        self.requests = []
        self.violations = []
        self.files = {}  # What the download host serves, by path.
        self.downloads = []
        self.gists = {}
        self.login = "maintainer"  # Whose `token` is. With "[bot]" at its end, it is an app's.
        self.ids = itertools.count(1)
        # Given each request before it is served. It may raise RefusedError, or act as a rival.
        self.before = lambda request: None
        self._faults = []
        self._lock = threading.RLock()

    def __enter__(self):
        self._description = description(tuple(sorted({path for _, path, _, _ in ROUTES})))
        self._servers = [self._listen(self._answer), self._listen(self._download)]
        self.port, files_port = (server.server_port for server in self._servers)
        self.api_url = f"http://127.0.0.1:{self.port}"
        self.files_url = f"http://127.0.0.1:{files_port}"
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        assert not self.violations, self.violations

    def repository(self, local, *, private=False, immutable=False):
        """Makes a fresh repository that has the commits and tags of `local`. Returns owner/name."""
        name = f"owner/repo-{next(self.ids)}"
        self.repositories[name] = Repository(name, private, immutable)
        self.push(name, local)
        return name

    def push(self, name, local):
        def git(*arguments):
            return subprocess.check_output(["git", *arguments], cwd=local, text=True).split()

        repository = self.repositories[name]
        repository.head = git("rev-parse", "HEAD")[0]
        repository.commits |= {*git("rev-list", "--all")}
        for commit in repository.commits - repository.workflows.keys():
            listed = git("ls-tree", "-r", "--full-tree", commit, ".github/workflows")
            repository.workflows[commit] = {*zip(listed[2::4], listed[3::4], strict=True)}
        for tag in git("tag"):
            named, commit = git("rev-parse", f"refs/tags/{tag}", f"refs/tags/{tag}^{{commit}}")
            repository.tags[tag] = named
            if named != commit:
                repository.annotated[named] = commit

    def dump(self, name):
        """The releases by tag, each with its assets as sorted (name, bytes)."""
        with self._lock:
            releases = sorted(self.repositories[name].releases, key=lambda r: r["tag_name"])
            return [
                {
                    "tag": release["tag_name"],
                    "commit": release["target_commitish"],
                    **{key: release[key] for key in ("draft", "prerelease", "body")},
                    "assets": sorted((a["name"], a["data"]) for a in release["assets"]),
                }
                for release in releases
            ]

    def fail(self, method, path, status=None, *, acted=False, times=1, headers=None):
        """Spoils the next requests whose path matches the pattern.

        With no `status` the connection drops. With `acted`, the request has its effect first.
        """
        reply = status and Reply(status, {"message": "Injected fault"}, headers or {})
        self._faults += [(method, re.compile(path), reply, acted)] * times

    def _answer(self, request):
        self.requests.append(request)
        try:
            self.before(request)
        except RefusedError as refusal:
            return refusal.reply
        with self._lock:
            for fault in self._faults:
                method, path, reply, acted = fault
                if method == request.method and path.search(request.path):
                    self._faults.remove(fault)
                    if acted:
                        self._serve(request)
                    return reply
            return self._serve(request)

    def _serve(self, request):
        for method, path, pattern, serve in ROUTES:
            if method == request.method and (found := pattern.fullmatch(unquote(request.path))):
                faults = [*self._description.request_faults(request, path)]
                try:
                    self._authorize(request)
                    reply = serve(request, **found.groupdict())
                    reply.body = self._description.filled(method, path, reply.status, reply.body)
                except RefusedError as refusal:
                    reply = refusal.reply
                faults += self._description.reply_faults(method, path, reply)
                self.violations += [f"{method} {path}: {fault}" for fault in faults]
                return reply
        self.violations.append(f"{request.method} {request.path} is no route")
        return RefusedError(404, "Not Found").reply

    def _authorize(self, request):
        if request.token not in ("", self.token, self.read_token, self.workflow_token):
            raise RefusedError(401, "Bad credentials")
        if request.method != "GET" and not request.may_write:
            raise RefusedError(403, "Resource not accessible by integration")

    def _download(self, request):
        if request.token:
            self.violations.append("the token went to the download host")
        self.downloads.append(unquote(request.path.rpartition("/")[2]))
        return Reply(200, self.files[unquote(request.path)])

    def _listen(self, answer):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.hub, server.answer = self, answer
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        data, query = self.rfile.read(length), dict(parse_qsl(url.query))
        if len(data) < length:
            return
        request = Request(self.server.hub, self.command, url.path, query, self.headers, data)
        if reply := self.server.answer(request):
            with contextlib.suppress(ConnectionError):
                self._send(reply)

    def _send(self, reply):
        raw = reply.body is None or isinstance(reply.body, bytes)
        body = (reply.body or b"") if raw else json.dumps(reply.body).encode()
        kind = "application/octet-stream" if raw else "application/json"
        self.send_response(reply.status)
        for header in {"Content-Type": kind, "Content-Length": len(body), **reply.headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle

    def log_message(self, *_):
        pass
