import json
import os
import string
from unittest import mock
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system.addresses import expand, without_password
from tank.system.errors import InputError
from tank.system.progress import printable
from tank.system.secrets import mask

pytestmark = pytest.mark.fast

SECRETS = st.text(string.ascii_letters + string.digits + "/+=-_%\\é", min_size=8, max_size=40)
NAMES = st.sampled_from(["HF_TOKEN", "TWINE_PASSWORD", "AZ_PRIVATE_CONNECTION", "my_api_key"])
PRINTED = st.sampled_from([str, repr, json.dumps, lambda secret: quote(secret, safe="")])


@given(NAMES, SECRETS, PRINTED, st.sampled_from(["", "\n"]), st.text(" .:()\n"))
def test_a_secret_is_masked_however_it_is_printed(name, secret, printed, line_end, around):
    with mock.patch.dict(os.environ, {name: secret + line_end}):
        masked = mask(around + printed(secret) + around)

    assert masked.replace("'", "").replace('"', "") == f"{around}***{around}"


def test_a_secret_that_holds_another_is_masked_whole(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "12345678")
    monkeypatch.setenv("B_TOKEN", "ab12345678cd")
    monkeypatch.setenv("NOT_UTF8_TOKEN", "12345678\udcff")

    assert mask("ab12345678cd") == "***"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://me:pw@host.invalid/a@b", "https://***@host.invalid/a@b"),
        ("https://me:p@ss@host.invalid/x", "https://***@host.invalid/x"),
        ("https://host.invalid/x?a=1&sig=abc&b=2", "https://host.invalid/x?a=1&sig=***&b=2"),
        ("AccountName=a;AccountKey=abc==;", "AccountName=a;AccountKey=***;"),
        ("https://${TOKEN}@host.invalid", "https://${TOKEN}@host.invalid"),
    ],
)
def test_credentials_in_addresses_are_masked(text, masked):
    assert mask(text) == masked


def test_what_only_looks_like_a_secret_stays(monkeypatch):
    monkeypatch.setenv("USE_TOKEN", "true")
    monkeypatch.setenv("TOKENIZER", "bert-base-uncased")

    assert mask("true bert-base-uncased") == "true bert-base-uncased"


def test_a_credential_in_an_address_is_masked_whatever_its_variable_is_called(monkeypatch):
    monkeypatch.setenv("WORD", "open-sesame-4711")
    monkeypatch.setenv("WHERE", "models.invalid")

    assert expand("https://me:${WORD}@${WHERE}/") == "https://me:open-sesame-4711@models.invalid/"
    assert mask("open-sesame-4711 models.invalid") == "*** models.invalid"


def test_an_address_names_its_password_and_never_holds_it():
    with pytest.raises(ValueError, match="holds a password"):
        without_password("https://me:pw@host.invalid")
    with pytest.raises(InputError, match="needs the variable SHIPTANK_UNSET"):
        expand("https://me:${SHIPTANK_UNSET}@host.invalid")


def test_printed_text_cannot_drive_a_terminal():
    assert printable("a\x1b[2J\rb\n") == "a?[2J?b\n"
