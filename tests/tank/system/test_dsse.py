import base64
import json

import pytest

from tank.system.dsse import PublicKey, SigningKey
from tank.system.errors import FailedError
from tests.support.keys import key_pair

pytestmark = pytest.mark.fast

STATEMENT = b'{"says": "???>>>"}'


def signed(kind="p256"):
    private, public = key_pair(kind)
    return SigningKey.parse(private, None, "key"), PublicKey.parse(public, "key")


@pytest.mark.parametrize("kind", ["p256", "ed25519", "rsa"])
def test_one_statement_gets_one_signature_which_only_its_key_accepts(kind):
    private, public = signed(kind)
    envelope = private.envelope(STATEMENT)

    assert private.envelope(STATEMENT) == envelope
    assert public.open(envelope, "file") == STATEMENT
    with pytest.raises(FailedError, match="was not signed with"):
        signed()[1].open(envelope, "file")


def test_no_key_id_another_signature_and_the_other_base64_alphabet_are_accepted():
    private, public = signed()
    fields = json.loads(private.envelope(STATEMENT))
    fields["payload"] = base64.urlsafe_b64encode(STATEMENT).decode()
    fields["signatures"] = [{"sig": "AAAA"}, {"sig": fields["signatures"][0]["sig"]}]

    assert public.open(json.dumps(fields).encode(), "file") == STATEMENT


@pytest.mark.parametrize("field", ["payload", "payloadType", "signatures"])
@pytest.mark.parametrize("value", [None, 1, "", "e30=", "é", [], [1], [{"sig": 1}], {}])
def test_a_changed_field_is_refused(field, value):
    private, public = signed()
    fields = {**json.loads(private.envelope(STATEMENT)), field: value}

    with pytest.raises(FailedError):
        public.open(json.dumps(fields).encode(), "file")
