"""A network link on loopback that is slow, pauses or breaks, on the way to the server."""

import contextlib
import socket
import socketserver
import threading
import time

_PIECE = 2**14


class Link(socketserver.ThreadingTCPServer):
    """A proxy for the port `behind`.

    Its connections share `bits_per_second`. Each waits `pause` seconds when a large body begins.
    A connection is broken each time that the bytes sent pass one of the counts in `breaks`.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, behind, bits_per_second=None, pause=0, breaks=()):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.behind, self.pause = self.server_address[1], behind, pause
        self.breaks = list(breaks)
        self.sent = 0
        self._rate, self._free_at = bits_per_second, 0
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def server_bind(self):
        # Or the kernel would take in megabytes, and the sender would not notice the link.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * _PIECE)
        super().server_bind()

    def carry(self, size):
        """Waits for the link to carry that many bytes. False if it breaks instead."""
        with self._lock:
            self.sent += size
            if self.breaks and self.sent > self.breaks[0]:
                del self.breaks[0]
                return False
            if self._rate is None:
                return True
            self._free_at = done = max(self._free_at, time.monotonic()) + 8 * size / self._rate
        time.sleep(max(0, done - time.monotonic()))
        return True


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        link, pause = self.server, self.server.pause
        with socket.create_connection(("127.0.0.1", link.behind)) as far:
            replies = threading.Thread(target=self._pass_replies, args=(far,), daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                while (data := self.request.recv(_PIECE)) and link.carry(len(data)):
                    if pause and len(data) == _PIECE:
                        time.sleep(pause)
                        pause = 0
                    far.sendall(data)
            with contextlib.suppress(OSError):
                far.shutdown(socket.SHUT_RDWR)
            replies.join()

    def _pass_replies(self, far):
        with contextlib.suppress(OSError):
            while data := far.recv(2**16):
                self.request.sendall(data)
        with contextlib.suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
