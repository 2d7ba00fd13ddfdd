"""An Azure account with a hierarchical namespace, which Azurite lacks, as a proxy in front of it.

It follows Microsoft's "Known issues with Azure Data Lake Storage": a listing without a delimiter
includes the folders, and Delete Blob removes a folder only if it is empty. Writing a file makes its
folders, which Azurite keeps as empty blobs with `hdi_isfolder`, as the service shows them.
"""

import contextlib
import http.client
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

from tests.support.azurite import ACCOUNT, Azurite

_FOLDER = {"hdi_isfolder": "true"}


@dataclass(frozen=True)
class HierarchicalAzure(Azurite):
    front: int

    def env(self, port=None):
        return super().env(port or self.front)


@contextlib.contextmanager
def hierarchical(azurite):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.azurite, server.lock, server.containers = azurite, threading.Lock(), {}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield HierarchicalAzure(azurite.port, server.server_port)
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Container:
    def __init__(self, client):
        self._client = client
        self._folders, self._files = set(), set()

    def is_folder(self, name):
        return name in self._folders

    def has_children(self, name):
        return any(other.startswith(f"{name}/") for other in self._folders | self._files)

    def add(self, name):
        self._files.add(name)
        for folder in {str(parent) for parent in PurePosixPath(name).parents[:-1]} - self._folders:
            self._client.upload_blob(folder, b"", metadata=_FOLDER)
            self._folders.add(folder)

    def remove(self, name):
        self._files.discard(name)
        self._folders.discard(name)

    def with_folders_as_prefixes(self, listing):
        """With a delimiter, a folder is listed once, as a prefix, even if it is empty."""
        document = ElementTree.fromstring(listing)
        entries = document.find("Blobs")
        for blob in entries.findall("Blob"):
            if self.is_folder(name := blob.findtext("Name")):
                entries.remove(blob)
                if not self.has_children(name):
                    prefix = ElementTree.SubElement(entries, "BlobPrefix")
                    ElementTree.SubElement(prefix, "Name").text = f"{name}/"
        return ElementTree.tostring(document, "utf-8")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        with self.server.lock:
            status, headers, data = self._answer(body)
        self.send_response_only(status)
        if self.command != "HEAD":
            headers["content-length"] = str(len(data))
        headers.pop("transfer-encoding", None)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_DELETE = _serve

    def _answer(self, body):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        top, _, name = unquote(url.path).removeprefix(f"/{ACCOUNT}/").partition("/")
        container = self._container(top)
        if self.command == "DELETE" and container.has_children(name.rstrip("/")):
            return 409, {"x-ms-error-code": "DirectoryIsNotEmpty"}, b""
        if self.command == "PUT" and container.is_folder(name.rstrip("/")):
            return 409, {"x-ms-error-code": "BlobAlreadyExists"}, b""
        status, headers, data = self._ask_azurite(body)
        if status < 300:
            if self.command == "PUT" and query.get("comp") != "block":
                container.add(name)
            elif self.command == "DELETE":
                container.remove(name)
            elif "delimiter" in query:
                data = container.with_folders_as_prefixes(data)
        return status, headers, data

    def _container(self, name):
        if name not in self.server.containers:
            client = self.server.azurite.container(f"az://{ACCOUNT}/{name}")
            self.server.containers[name] = _Container(client)
        return self.server.containers[name]

    def _ask_azurite(self, body):
        port = self.server.azurite.port
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as to:
            to.request(self.command, self.path, body or None, dict(self.headers))
            reply = to.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return reply.status, headers, reply.read()

    def log_message(self, *_):
        pass
