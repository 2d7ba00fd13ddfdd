"""What the manual's pages hold: their blocks of code, and the commands in them."""

import re
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
STARTER = CHECKOUT / "release/commands/init/starter"
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md")), STARTER / "README.md"]


def name_of(page):
    return "starter" if page.parent == STARTER else page.stem


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S)
    return [textwrap.dedent(block) for block in found]


def commands(page):
    """Each line of its shell blocks, with continued lines joined and comments dropped."""
    shell, session = (
        re.sub(r" *\\\n *", " ", "".join(blocks(page, kind))) for kind in ("sh", "console")
    )
    lines = [*shell.splitlines(), *re.findall(r"^\$ (.*)", session, re.M)]
    return [line for line in (re.sub(r"(^|\s+)# .*", "", line) for line in lines) if line]


def spans(page):
    """The code within its sentences and tables."""
    prose = re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
