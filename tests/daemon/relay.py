"""A TCP link to a test's own daemon that can be made to drop."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, port, drop_after_bytes=None, listen_port=0):
        self.bytes_to_client = 0
        self.drops = 0
        self._target = ("127.0.0.1", port)
        self._drop_after_bytes = drop_after_bytes
        self._links = []
        self._listener = socket.create_server(("127.0.0.1", listen_port))
        self.board = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    board = socket.create_connection(self._target)
                except ConnectionRefusedError:  # as a forwarded port does
                    client.close()
                    continue
                self._links += [client, board]
                for ends in ((client, board, False), (board, client, True)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, is_to_client):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
                self.bytes_to_client += len(data) * is_to_client
                if self._drop_after_bytes and self.bytes_to_client > self._drop_after_bytes:
                    self._drop_after_bytes = None
                    self.drop()
            sink.shutdown(socket.SHUT_RDWR)

    def drop(self):
        self.drops += 1
        for link in self._links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.drop()
        for each in (self._listener, *self._links):
            each.close()
