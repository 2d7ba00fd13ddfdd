"""A stream over a file that is read by ranges."""

import io
from collections.abc import Callable


class Ranges(io.RawIOBase):
    """A broken connection costs one range, and not the whole file."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, chunk: int) -> None:
        self._fetch, self._size, self._chunk, self._at = fetch, size, chunk, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._size}[whence]
        self._at = max(0, min(start + offset, self._size))
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(self._chunk), b""))

    def _next(self, most: int) -> bytes:
        length = min(most, self._size - self._at)
        data = self._fetch(self._at, length) if length else b""
        self._at += len(data)
        return data
