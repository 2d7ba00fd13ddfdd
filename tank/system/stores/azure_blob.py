"""A store in Azure Blob Storage."""

import hashlib
import os
import time
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, ClientAuthenticationError, IncompleteReadError
from azure.storage.blob import BlobClient, BlobPrefix, ContainerClient, ContentSettings

from tank.system import secrets
from tank.system.errors import InputError
from tank.system.files import sha256_bytes
from tank.system.http import TIMEOUT
from tank.system.retry import TransientError
from tank.system.stores.base import ABSENT, ConflictError, Stat
from tank.system.stores.cloud import CHUNK, CloudStore, Headers, Page, Upload

_CONNECTION = "AZURE_STORAGE_CONNECTION_STRING"
_OPTIONS: dict[str, Any] = {
    "retry_total": 0,
    "connection_timeout": TIMEOUT[0],
    "read_timeout": TIMEOUT[1],
}
_PAGE_SIZE = 5000
_LONGEST_COPY = 3600
# Another writer's commit discards our blocks; another's copy blocks ours until it ends.
_RACED = ("InvalidBlockList", "PendingCopyOperation")


class AzureStore(CloudStore[ContainerClient]):
    scheme = "az"
    usual_credentials = f"{_CONNECTION}, or run `az login`"
    stale_token = '"0x1"'

    def _connect(self) -> ContainerClient:
        account, container = self.place.top.split("/")
        given = self.place.credential()
        named = given is not None and (";" in given or given.startswith("UseDevelopment"))
        connection = given if named else os.environ.get(_CONNECTION)
        url = f"https://{account}.blob.core.windows.net/{container}"
        if connection:
            _register_parts(connection)
            client = ContainerClient.from_connection_string(connection, container, **_OPTIONS)
            usual = named or not (given or self.place.anonymous)
            if client.account_name in (None, account):
                if usual:
                    return client
                url = client.url.partition("?")[0]
            elif usual:
                raise InputError(
                    f"{self.place.variable or _CONNECTION} is for the account "
                    f"{client.account_name}, and {self.address} is in {account}. Fix one of "
                    "them, or end the address in ?credential=VARIABLE."
                )
        return ContainerClient.from_container_url(url, self._credential(given), **_OPTIONS)

    def _credential(self, given: str | None) -> Any:
        if given and "sig=" not in given:
            return {"account_name": self.place.top.partition("/")[0], "account_key": given}
        if given or self.place.anonymous:
            return given
        from azure.identity import DefaultAzureCredential

        return DefaultAzureCredential()

    def _translated(self, error: Exception, key: str) -> Exception | None:
        if not isinstance(error, AzureError):
            return None
        reply = getattr(error, "response", None)
        if reply is None or reply.status_code < 400 or isinstance(error, IncompleteReadError):
            # The SDK reports a key that it cannot sign with as AzureSigningError, a subclass.
            if isinstance(error, ClientAuthenticationError):
                return self.errors.refused("no usable credential was found")
            return self.errors.unreachable(error)
        code = reply.headers.get("x-ms-error-code") or reply.reason or ""
        if code == "ContainerNotFound":
            return self.errors.absent("container")
        if code == "BlobAlreadyExists":
            return ConflictError(key)
        if code == "Md5Mismatch" or "contentMD5" in str(error):
            return self.errors.damaged(key)
        status = 503 if code in _RACED else reply.status_code
        return self.errors.answered(key, status, code, reply.headers)

    def _stat(self, name: str) -> Stat:
        found = self._blob(name).get_blob_properties()
        # A copy has its source's metadata before it has the bytes.
        whole = found.copy.status in (None, "success")
        return Stat(found.size, found.metadata.get("sha256") if whole else None, found.etag)

    def _read(self, name: str) -> bytes:
        download = self._blob(name).download_blob()
        data: bytes = download.readall()
        if download.properties.metadata.get("sha256") not in (None, sha256_bytes(data)):
            raise self.errors.damaged(name.removeprefix(self._name("")))
        return bytes(data)

    def _range(self, name: str, token: str, start: int, length: int) -> bytes:
        download = self._blob(name).download_blob(start, length, **_condition(token))
        return bytes(download.readall())

    def _page(self, prefix: str, *, folders: bool, token: str | None) -> Page:
        lister: Any = self.client.walk_blobs if folders else self.client.list_blobs
        pages = lister(prefix or None, results_per_page=_PAGE_SIZE).by_page(token)
        found = [item for item in next(pages, ()) if isinstance(item, BlobPrefix) == folders]
        return [item.name for item in found], pages.continuation_token

    def _upload(self, upload: Upload) -> None:
        """The service checks each request's MD5, and the sha256 is taken of the same buffers."""
        blob, chunk = self._blob(upload.name), upload.stream.read(CHUNK)
        sha256 = hashlib.sha256(chunk)
        blocks: list[Any] = []
        while chunk and (blocks or len(chunk) == CHUNK):
            # Named for all the bytes so far, so that racing writers cannot take each other's.
            blocks.append(sha256.hexdigest()[:40])
            blob.stage_block(blocks[-1], chunk, validate_content=True)
            chunk = upload.stream.read(CHUNK)
            sha256.update(chunk)
        upload.accept(sha256.hexdigest())
        options: dict[str, Any] = {
            "metadata": {"sha256": sha256.hexdigest()},
            "content_settings": _settings(upload.name),
            "validate_content": True,
            **_condition(upload.if_match),
        }
        if blocks:
            blob.commit_block_list(blocks, **options)
        else:
            blob.upload_blob(chunk, overwrite=True, **options)

    def _copy(self, source: str, name: str) -> None:
        blob, deadline = self._blob(name), time.monotonic() + _LONGEST_COPY
        status: object = blob.start_copy_from_url(self._blob(source).url)["copy_status"]
        while status == "pending" and time.monotonic() < deadline:
            time.sleep(1)
            status = blob.get_blob_properties().copy.status
        if status != "success":
            raise TransientError(f"the copy of {source} in {self.address} is {status}. Try again.")
        if Headers.of(source) != Headers.of(name):
            blob.set_http_headers(_settings(name))

    def _delete(self, name: str) -> None:
        self._blob(name).delete_blob()

    def _blob(self, name: str) -> BlobClient:
        return self.client.get_blob_client(name)


def _settings(name: str) -> ContentSettings:
    headers = Headers.of(name)
    return ContentSettings(headers.content_type, cache_control=headers.cache_control)


def _condition(token: str | None) -> dict[str, Any]:
    if token == ABSENT:
        return {"match_condition": MatchConditions.IfMissing}
    return {"etag": token, "match_condition": MatchConditions.IfNotModified} if token else {}


def _register_parts(connection: str) -> None:
    for name, _, value in (part.partition("=") for part in connection.split(";")):
        if name.strip().lower() in ("accountkey", "sharedaccesssignature"):
            secrets.register(value)
