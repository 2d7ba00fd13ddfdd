"""Uploads over a link that is slow or breaks."""

import random

import pytest

from tank.system.errors import UnavailableError
from tank.system.retry import ATTEMPTS
from tank.system.stores import azure_blob, cloud, gcs, open_store
from tank.system.stores.base import ABSENT
from tests.support.link import Link

MIB = 2**20


@pytest.fixture(params=["google", "azure"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def send(service, tmp_path, monkeypatch):
    def over(link, size):
        data, address = random.Random(size).randbytes(size), service.new_store()
        for name, value in service.env(link.port).items():
            monkeypatch.setenv(name, value)
        open_store(address, tmp_path).put("key", data, if_match=ABSENT)
        assert service.dump(address) == {"key": data}

    return over


def test_sending_may_take_longer_than_connecting_may(service, send, monkeypatch):
    monkeypatch.setitem(gcs._ONCE, "timeout", (0.2, 120))
    monkeypatch.setitem(azure_blob._OPTIONS, "connection_timeout", 0.2)
    for module in (cloud, gcs, azure_blob):
        monkeypatch.setattr(module, "CHUNK", 8 * MIB)  # More than a socket's buffer holds.

    with Link(service.port, pause=0.6) as link:
        send(link, 8 * MIB)

    assert link.sent < 8.1 * MIB


@pytest.mark.parametrize("service", ["google", "azure", "seaweed"], indirect=True)
def test_a_retry_goes_on_from_the_last_chunk(service, send):
    with Link(service.port, breaks=[8.5 * MIB]) as link:
        send(link, 9 * MIB)

    assert link.breaks == []
    assert link.sent < 9.7 * MIB


def test_an_upload_may_break_any_number_of_times_if_it_gets_further(service, send):
    with Link(service.port, breaks=[(n + 1) * 1.25 * MIB for n in range(ATTEMPTS + 1)]) as link:
        send(link, 9 * MIB)

    assert link.breaks == []


def test_an_upload_that_gets_no_further_is_given_up(service, send):
    breaks = [(1.5 + n / 2) * MIB for n in range(100)]
    with Link(service.port, breaks=breaks) as link, pytest.raises(UnavailableError):
        send(link, 3 * MIB)


def test_an_expired_gcs_session_is_begun_again(google, tmp_path):
    store = open_store(address := google.new_store(), tmp_path)
    google.fail("PUT", "/upload/", 410)

    store.put("key", b"x" * 2 * MIB)

    assert google.dump(address) == {"key": b"x" * 2 * MIB}
    assert len(google._uploads) == 2
