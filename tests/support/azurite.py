"""Azurite, Microsoft's own emulator of Azure Blob Storage, on loopback."""

import base64
import contextlib
import os
import uuid
from dataclasses import dataclass

from azure.storage.blob import BlobServiceClient

from tests.support.servers import free_port, installed, serving

ACCOUNT = "shiptanktests"
KEY = base64.b64encode(b"a key that opens nothing but the tests' own Azurite").decode()


@dataclass(frozen=True)
class Azurite:
    port: int

    def endpoint(self, port=None):
        return f"http://127.0.0.1:{port or self.port}/{ACCOUNT}"

    def connection_string(self, port=None, key=KEY):
        return (
            f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={key};"
            f"BlobEndpoint={self.endpoint(port)};"
        )

    def env(self, port=None):
        """A client's variables. `port` names a proxy that stands in front."""
        return {"AZURE_STORAGE_CONNECTION_STRING": self.connection_string(port)}

    def new_store(self, public=False):
        """The address of a new, empty container."""
        address = f"az://{ACCOUNT}/c{uuid.uuid4().hex}"
        self.container(address).create_container(public_access="container" if public else None)
        return address

    def container(self, address):
        service = BlobServiceClient.from_connection_string(self.connection_string())
        return service.get_container_client(address.split("/")[3])

    def url(self, address):
        """Where HTTP serves a public container."""
        return f"{self.endpoint()}/{address.split('/', 3)[3]}"

    def dump(self, address):
        """The bytes of every blob in the address's container, by name."""
        with self.container(address) as container:
            names = [blob.name for blob in container.list_blobs()]
            return {name: container.download_blob(name).readall() for name in names}


@contextlib.contextmanager
def azurite(folder):
    """Keeps its blobs and its log in `folder`."""
    program, port = installed("npm/node_modules/.bin/azurite-blob"), free_port()
    folder.mkdir(parents=True, exist_ok=True)
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--location", folder]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    env = {**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with serving(command, port, folder / "azurite.log", env=env):
        yield Azurite(port)
