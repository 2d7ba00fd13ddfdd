import pytest

from tank.system.stores import azure_blob, cloud, gcs, s3
from tests.support.stores import service_of


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with service_of("az", tmp_path_factory.mktemp("azurite")) as service:
        yield service


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    with service_of("s3", tmp_path_factory.mktemp("seaweed")) as service:
        yield service


@pytest.fixture
def google(tmp_path):
    with service_of("gs", tmp_path) as service:
        yield service


@pytest.fixture
def folders(tmp_path):
    with service_of("folder", tmp_path) as service:
        yield service


@pytest.fixture(autouse=True)
def small_pages_and_chunks(monkeypatch):
    monkeypatch.setattr(azure_blob, "_PAGE_SIZE", 7)
    monkeypatch.setattr(s3, "_PAGE_SIZE", 7)
    for module in (cloud, gcs, azure_blob):  # S3 takes no part under 5 MiB.
        monkeypatch.setattr(module, "CHUNK", 2**20)
