import base64
import json
import os
import string
from unittest import mock
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system.addresses import expand, without_password, without_token
from tank.system.errors import InputError
from tank.system.progress import printable
from tank.system.secrets import mask

pytestmark = pytest.mark.fast

SECRETS = st.text(string.ascii_letters + string.digits + "/+=-_%\\é", min_size=8, max_size=40)
NAMES = st.sampled_from(
    ["HF_TOKEN", "TWINE_PASSWORD", "AZ_PRIVATE_CONNECTION", "my_api_key", "JF_APIKEY", "NEXUS_PASS"]
)
KEY_LINES = st.lists(
    st.binary(min_size=48, max_size=48).map(lambda data: base64.b64encode(data).decode()),
    min_size=2,
    max_size=6,
)
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))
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
        ("http://0a1b2c3d4e5f@host.invalid", "http://***@host.invalid"),
        ("url: /x?private_token=abc (Caused", "url: /x?private_token=*** (Caused"),
        ("/x?api_key=abc&amp;apiKey=def&page=2", "/x?api_key=***&amp;apiKey=***&page=2"),
        (
            "/x?X-Amz-Security-Token=a&client_secret=b",
            "/x?X-Amz-Security-Token=***&client_secret=***",
        ),
        ("{'Authorization': 'Bearer abc.def-123'}", "{'Authorization': 'Bearer ***'}"),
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


@given(
    KEY_LINES,
    st.sampled_from(["\n", "\r\n", " ", "\n  | ", "\\n"]),
    st.integers(0, 2),
    st.booleans(),
)
def test_no_line_of_a_key_gets_through_however_it_is_laid_out(lines, between, cut, in_json):
    key = "\n".join([BEGIN, *lines, END])
    value = json.dumps({"private_key": key}) if in_json else key
    with mock.patch.dict(os.environ, {"DEPLOY_KEY": value}):
        masked = mask(between.join(key.split("\n")[cut:]))

    assert not any(line in masked for line in lines)


@given(KEY_LINES, st.sampled_from(["\n", " ", "\\n"]), st.sampled_from([END, "(cut)"]))
def test_a_private_key_is_masked_though_no_variable_holds_it(lines, between, end):
    masked = mask(between.join([BEGIN, *lines, end]) + " and so on")

    assert masked.startswith(f"{BEGIN}***")
    assert masked.endswith(f"{end} and so on")
    assert not any(line in masked for line in lines)


@given(
    st.sampled_from(["ghp_", "ghs_", "github_pat_", "glpat-", "hf_", "pypi-Ag", "ya29."]),
    st.text(string.ascii_letters + string.digits, min_size=34, max_size=60),
)
def test_a_token_is_known_by_its_prefix(prefix, rest):
    assert mask(f"Use {prefix}{rest} for now") == "Use *** for now"


@pytest.mark.parametrize(
    "url",
    ["http://{}@host.invalid", "https://me:{}@host.invalid", "http://host.invalid?api_key={}"],
)
def test_a_credential_in_any_variables_address_is_masked_where_it_stands_alone(monkeypatch, url):
    monkeypatch.setenv("MIRROR", url.format("0a1b2c3d4e5f"))

    assert mask("host.invalid refuses 0a1b2c3d4e5f") == "host.invalid refuses ***"


@pytest.mark.parametrize(
    "text",
    [
        "/usr/bin/ask-for-it in /home/builder as builder-account",
        "hf_hub_download and ghs_tools of pypi-simple",
        "https://host.invalid/x?max_tokens=5&sort_key=name&design=flat",
        "az://account/container?credential=MINE",
        "Authorization: Basic auth is needed",
        f"expected {BEGIN} at the start of the file",
        "pad_token=0 " + "a" * 40,
    ],
)
def test_ordinary_text_is_not_garbled(monkeypatch, text):
    monkeypatch.setenv("SSH_ASKPASS", "/usr/bin/ask-for-it")
    monkeypatch.setenv("OLDPWD", "/home/builder")
    monkeypatch.setenv("MIRROR", "https://builder-account@host.invalid")

    assert mask(text) == text


@pytest.mark.parametrize(
    "address",
    [
        "http://0a1b2c3d4e5f@host.invalid",
        "demo @ git+https://0a1b2c3d4e5f:@host.invalid/demo",
        "https://0a1b2c3d4e5f:${EMPTY}@host.invalid",
        "https://host.invalid/a.whl?private_token=abc",
    ],
)
def test_an_address_with_a_token_is_refused(address):
    with pytest.raises(ValueError, match="holds a token"):
        without_token(address)


@pytest.mark.parametrize(
    "address",
    [
        "git+ssh://git@host.invalid/demo@0a1b2c3d4e5f",
        "https://oauth2accesstoken@host.invalid/simple",
        "https://__token__:${TOKEN}@host.invalid",
        "https://me%40host.invalid:${TOKEN}@host.invalid",
        "https://the-compiler-team-of-2026@host.invalid/the-compiler-team-of-2026/demo",
        "https://${TOKEN}@host.invalid/a.whl?api_key=${KEY}",
    ],
)
def test_an_address_may_name_a_user_or_a_variable(address):
    assert without_token(address) == address
