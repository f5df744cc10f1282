"""A TCP relay on loopback: it stands in for a Service, or for a network that can fail."""

import random
import selectors
import socket
import threading
from contextlib import suppress

from schedpolicy.sandbox.processes import LOOPBACK


class Relay:
    """Each new connection goes to one of `ports`. As with a Service, changing them leaves open connections alone."""

    def __init__(self, ports, address=(LOOPBACK, 0)):
        self.ports = list(ports)
        self._listener = socket.create_server(address, backlog=512)
        self.port = self._listener.getsockname()[1]
        self._epoch = 0
        self._silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, *, for_good=False):
        """Open connections, and with `for_good` new ones, lose all that is sent on them, and are never closed."""
        self._epoch += 1
        self._silent = for_good

    def mend(self):
        self._silent = False

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller = self._listener.accept()[0]
                epoch = None if self._silent else self._epoch
                threading.Thread(target=self._relay, args=(caller, epoch), daemon=True).start()

    def _relay(self, caller, epoch):
        with suppress(OSError, IndexError), caller:
            with socket.create_connection((LOOPBACK, random.choice(self.ports))) as callee:
                self._copy(caller, callee, epoch)
            while epoch != self._epoch and caller.recv(65536):
                pass

    def _copy(self, one, other, epoch):
        with selectors.DefaultSelector() as selector:
            for source, target in ((one, other), (other, one)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(source, selectors.EVENT_READ, target)
            while True:
                for key, _ in selector.select():
                    data = key.fileobj.recv(65536)
                    if not data or epoch != self._epoch:
                        return
                    key.data.sendall(data)
