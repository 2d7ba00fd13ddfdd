"""The HTML page, with its style, its code and its first data inside."""

import json
from collections.abc import Mapping
from importlib import resources

import jinja2

from tank.history.summaries import LEGEND

DATA_FORMAT = 2
_SCRIPTS = (
    "dom",
    "data",
    "status",
    "search",
    "grid",
    "overview",
    "table",
    "night",
    "chart",
    "case",
    "main",
)


def render(data: Mapping[str, object], title: str, **plain: object) -> str:
    """`plain` is what the template shows to a reader whose browser runs no scripts."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("page.html").render(
        title=title,
        style=_asset("style.css"),
        code="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        data=as_json({"format": DATA_FORMAT, "legend": LEGEND, **data}),
        **plain,
    )


def as_json(value: object) -> str:
    """ASCII with no "<", so it cannot end a script element, and needs no declared encoding."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def as_script(value: Mapping[str, object]) -> bytes:
    """A page opened from a file may not fetch, but it may load a script."""
    return f"shiptankData({as_json({'format': DATA_FORMAT, **value})});\n".encode()


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
