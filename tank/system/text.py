"""Phrases that messages share."""


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: list[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def tail(text: str, lines: int = 15) -> str:
    """The end of a child's output, indented to stand under a message."""
    return "\n".join(f"    {line}" for line in text.strip().splitlines()[-lines:])
