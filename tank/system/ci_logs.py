"""How a CI service reads a log: its folds, and the lines that it would take as commands."""

import os
import re


def service() -> str | None:
    if os.environ.get("GITHUB_ACTIONS") == "true":
        return "github"
    return "buildkite" if os.environ.get("BUILDKITE") == "true" else None


def escape_commands(text: str) -> str:
    """`text` with a space in whatever the service would obey."""
    if service() == "github":
        # The runner finds the older form, ##[command], anywhere in a line.
        return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")
    if service() == "buildkite":
        return re.sub(r"(?m)^(?=---|\+\+\+|~~~|\^\^\^)", " ", text)
    return text


def escape_json_commands(text: str) -> str:
    """The same document. No line of it can start with a command."""
    return text.replace("##[", "#\\u0023[")


def fold(title: str) -> tuple[str, str] | None:
    """The lines before and after a folded part."""
    title = " ".join(escape_commands(title).split())
    if service() == "github":
        return f"::group::{title.replace('%', '%25')}", "::endgroup::"
    return (f"--- {title}", "") if service() == "buildkite" else None


def unfolded_heading() -> str:
    """Buildkite's folds end only at a heading, so the answer needs an open one."""
    return "+++ Result" if service() == "buildkite" else ""
