"""The user's pip settings, as the variables that uv reads.

This file needs the standard library alone: setup_venv.sh runs it before anything is installed,
as `pip_settings.py COMMAND...`.
"""

import codecs
import configparser
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

_SINGLE = {
    "index-url": ("UV_INDEX_URL",),
    "proxy": ("HTTPS_PROXY", "HTTP_PROXY"),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
}
_LARGEST_KIB = 64
_YES = ("1", "y", "yes", "t", "true", "on")


class PipSettingsError(Exception):
    """Passing over such a file would send uv to the public index, in place of the user's own."""


def uv_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environ` so that uv reaches the indexes that pip would."""
    pip = read_pip_settings(environ)
    found = {name: pip[key] for key, names in _SINGLE.items() if key in pip for name in names}
    found["UV_EXTRA_INDEX_URL"] = " ".join(_reachable(pip.get("extra-index-url", "")))
    found["UV_FIND_LINKS"] = ",".join(_reachable(pip.get("find-links", "")))
    found["UV_INSECURE_HOST"] = " ".join(pip.get("trusted-host", "").split())
    found["UV_HTTP_TIMEOUT"] = _whole(pip.get("timeout", pip.get("default-timeout", "")))
    found.setdefault("SSL_CERT_FILE", environ.get("REQUESTS_CA_BUNDLE", ""))
    if found["UV_EXTRA_INDEX_URL"]:
        # pip takes the best version of all its indexes; uv would stop at the first with the name.
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return {name: value for name, value in found.items() if value and name not in environ}


def forbids_index(environ: Mapping[str, str]) -> bool:
    """Whether pip is set to `no-index`, for which uv has a flag but no variable."""
    return read_pip_settings(environ).get("no-index", "").lower() in _YES


def read_pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """pip's settings for `install`: its files in its own order, then PIP_* variables."""
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    for file in _config_files(environ):
        _add(file, parser)
    settings: dict[str, str] = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            settings |= {key.replace("_", "-"): _bare(text) for key, text in parser.items(section)}
    for name, value in environ.items():
        if name.startswith("PIP_") and value:
            settings[name[4:].lower().replace("_", "-")] = value
    return settings


def _add(file: Path, parser: configparser.RawConfigParser) -> None:
    try:
        with file.open("rb") as stream:
            data = stream.read(_LARGEST_KIB * 1024 + 1)
    except OSError:
        return  # As pip does.
    if len(data) > _LARGEST_KIB * 1024:
        raise PipSettingsError(
            f"{file} is larger than the limit of {_LARGEST_KIB} KiB. Shorten it."
        )
    if "\0" in (text := _decoded(data)):
        raise PipSettingsError(f"{file} is not UTF-8. Save it as UTF-8.")
    try:
        parser.read_string(re.sub(r"\r\r\n|\r\n?", "\n", text).replace("\xa0", " "))
    except configparser.Error as error:
        # Its own message quotes the line, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
        raise PipSettingsError(
            f"{file}, line {line}: this is no setting of pip. Write key = value, under [global]."
        ) from None


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        return data.decode("cp1252", errors="replace")


def _bare(value: str) -> str:
    quoted = re.fullmatch("[\"'\u201c](.*)[\"'\u201d]", value)
    return quoted[1] if quoted else value


def _whole(seconds: str) -> str:
    """uv takes no fraction."""
    whole = re.split("[.,]", seconds)[0]
    return "1" if seconds and whole in ("", "0") else whole


def _config_files(environ: Mapping[str, str]) -> list[Path]:
    named = environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    home = Path(environ.get("HOME") or Path.home())
    system = [
        *(Path(d, "pip/pip.conf") for d in environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")),
        Path("/etc/pip.conf"),
        Path("/Library/Application Support/pip/pip.conf"),
    ]
    user = [
        home / ".pip/pip.conf",
        Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf"),
        home / "Library/Application Support/pip/pip.conf",
    ]
    site = Path(sys.prefix, "pip.conf")
    if named and Path(named).exists():
        return [*system, site, Path(named)]
    return [*system, *user, site]


def _reachable(locations: str) -> list[str]:
    """pip passes over a local folder that is not there, where uv would fail."""
    kept = []
    for location in locations.split():
        address = urlsplit(location)
        if address.scheme == "file":
            if Path(url2pathname(address.path)).exists():
                kept.append(location)
        elif address.scheme:
            kept.append(location)
        elif (folder := Path(location).expanduser()).exists():
            kept.append(str(folder.resolve()))
    return kept


if __name__ == "__main__":
    try:
        flags = ["--no-index"] if forbids_index(os.environ) else []
    except PipSettingsError as error:
        sys.exit(f"error: {error}")
    os.execve(sys.argv[1], [*sys.argv[1:], *flags], {**os.environ, **uv_variables(os.environ)})
