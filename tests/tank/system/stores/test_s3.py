"""What only S3 has: endpoints, its credentials, and services that copy only part of it."""

import botocore.session
import pytest
from botocore.exceptions import EndpointConnectionError

from tank.sources.locations import Location
from tank.system.errors import InputError, UnavailableError
from tank.system.files import sha256_bytes
from tank.system.stores import open_store
from tank.system.stores.base import ABSENT, ConflictError
from tests.support.seaweed import KEY_ID, PUBLIC, SECRET
from tests.support.servers import free_port

LARGE = b"x" * 9 * 2**20


def test_the_address_can_name_its_own_endpoint_and_credential(seaweed, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the secret")
    monkeypatch.setenv("MINE", f"{KEY_ID}:{SECRET}\n")
    bucket = seaweed.new_store()

    own = f"{bucket}/top?endpoint={seaweed.endpoint()}&region=eu-west-1&credential=MINE"
    open_store(own, tmp_path).put("key", b"x")

    assert seaweed.dump(bucket) == {"top/key": b"x"}
    with pytest.raises(UnavailableError, match="no answer from"):
        open_store(bucket, tmp_path).read("key")


@pytest.mark.parametrize(
    "given", [f"{KEY_ID}:hunter2hunter2", "hunter2hunter2", "é:hunter2hunter2"]
)
def test_a_bad_credential_is_found_and_never_shown(seaweed, tmp_path, monkeypatch, given):
    monkeypatch.setenv("MINE", given)

    with pytest.raises(InputError, match=r"no access to .* Check MINE") as caught:
        open_store(f"{seaweed.new_store()}?credential=MINE", tmp_path).check_writable()
    assert "hunter2" not in str(caught.value)


def test_a_missing_bucket_is_bad_input(seaweed, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open_store("s3://no-such-bucket", tmp_path).check_permissions()


def test_a_model_comes_from_a_public_bucket_without_a_credential(seaweed, cache, monkeypatch):
    open_store(seaweed.new_store(PUBLIC), cache.root).put("model.onnx", b"model")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    url = f"s3://{PUBLIC}/model.onnx?anonymous&endpoint={seaweed.endpoint()}"

    fetched = Location(url=url, sha256=sha256_bytes(b"model")).fetch(cache)

    assert cache.blob(fetched).read_bytes() == b"model"


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_service_that_ignores_either_condition_is_refused(seaweed, tmp_path, header):
    store = open_store(address := seaweed.new_store(), tmp_path)

    def drop(request, **_):
        del request.headers[header]

    store.client.meta.events.register("before-sign.s3.PutObject", drop)

    with pytest.raises(InputError, match="ignores conditional writes"):
        store.check_permissions()
    assert seaweed.dump(address) == {}


def test_a_lost_reply_is_not_taken_for_a_conflict(seaweed, tmp_path):
    store, lost = open_store(address := seaweed.new_store(), tmp_path), []

    def lose(**_):
        lost.append(True)
        raise EndpointConnectionError(endpoint_url=seaweed.endpoint())

    store.client.meta.events.register("after-call.s3.CompleteMultipartUpload", lose)
    store.put("key", LARGE, if_match=ABSENT)

    assert (lost, seaweed.dump(address)) == ([True], {"key": LARGE})


def test_a_refused_upload_leaves_no_parts(seaweed, tmp_path):
    store = open_store(seaweed.new_store(), tmp_path)
    store.put("key", b"first")

    with pytest.raises(ConflictError):
        store.put("key", LARGE, if_match=ABSENT)
    assert not seaweed.client.list_multipart_uploads(Bucket=store.place.top).get("Uploads")


@pytest.mark.fast
def test_aws_is_never_assumed(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)

    with pytest.raises(InputError, match="does not say where it is"):
        _ = open_store("s3://bucket?anonymous", tmp_path).client


@pytest.mark.fast
@pytest.mark.parametrize(("disabled", "is_asked"), [("", False), ("false", True)])
def test_the_instance_role_is_used_only_on_request(tmp_path, monkeypatch, disabled, is_asked):
    """The address is anonymous, so no source of credentials is tried."""
    core = botocore.session.get_session()
    monkeypatch.setattr(botocore.session, "get_session", lambda: core)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", disabled)

    _ = open_store("s3://bucket?anonymous&endpoint=http://127.0.0.1:1", tmp_path).client

    sources = [source.METHOD for source in core.get_component("credential_provider").providers]
    assert ("iam-role" in sources) == is_asked
