"""The headers that a cloud serves a file with."""

from dataclasses import dataclass
from pathlib import PurePosixPath

_TEXT = "text/plain; charset=utf-8"
_TYPES = {
    ".js": "text/javascript",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".md": "text/markdown; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".txt": _TEXT,
    ".metadata": _TEXT,
}


@dataclass(frozen=True)
class Headers:
    content_type: str
    cache_control: str

    @staticmethod
    def of(name: str) -> "Headers":
        """Only wheels may be kept: GCS would otherwise serve an hour-old index or pointer."""
        suffix = ".html" if name.endswith("/") else PurePosixPath(name).suffix
        other = _TEXT if name.endswith("SHA256SUMS") else "application/octet-stream"
        fixed = name.endswith((".whl", ".whl.metadata"))
        return Headers(
            _TYPES.get(suffix, other), "max-age=31536000, immutable" if fixed else "no-cache"
        )
