import pytest

from tests.compatibility.stored_project import RELEASES, unpack


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    """The folder of one release's fixtures."""
    return request.param


@pytest.fixture
def project(release, tmp_path):
    return unpack(release, tmp_path)
