"""Runs the webhook on gunicorn.

The worker is gevent's. With threads, each spare connection that the API server opens and leaves silent holds one, and
reviews time out behind them.
"""

import logging
import os
import signal
import time
from typing import Any

import gevent
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.ggevent import GeventWorker
from prometheus_client.multiprocess import mark_process_dead

from schedpolicy.admission.metrics import internal_error
from schedpolicy.admission.webhook import Settings, Webhook
from schedpolicy.kube.client import Client
from schedpolicy.kube.health import listen

log = logging.getLogger(__name__)

HANDSHAKE_SECONDS = 10
# Above the 90 s after which the API server closes an idle connection: a review sent as this side closes would fail.
KEEP_ALIVE_SECONDS = 120
# For the reviews under way when the drain ends.
FINISH_SECONDS = 10


class Server(BaseApplication):  # type: ignore[misc]
    """Owns the listening socket and gunicorn's arbiter, which starts the workers and replaces a dead one."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self.client, self.settings = client, settings
        self._listener = listen(settings.address)
        # A new worker starts with the arbiter's handler, which would swallow a SIGTERM. It waits for the worker's own.
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]), after_in_parent=_unblock_sigterm
        )
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self._listener.detach()}",
            "workers": self.settings.workers,
            "worker_class": Worker,
            "worker_connections": 4096,
            "keepalive": KEEP_ALIVE_SECONDS,
            "timeout": 60,
            "graceful_timeout": int(self.settings.drain_seconds) + FINISH_SECONDS + 2,
            "certfile": os.devnull,  # turns TLS on; the context comes from the hook
            "ssl_context": lambda config, default: self.webhook.certificate,
            "child_exit": lambda arbiter, worker: mark_process_dead(worker.pid),  # type: ignore[no-untyped-call]
            "logger_class": _Logger,
            "control_socket_disable": True,
            "forwarded_allow_ips": "",
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        """Runs in each worker."""
        self.webhook = Webhook(self.client, self.settings)
        return self.webhook.app


class Worker(GeventWorker):  # type: ignore[misc]
    """Serves one `Webhook`: not before its cache is full, and after SIGTERM for as long as the drain lasts."""

    alive: bool
    busy = 0

    def init_signals(self) -> None:
        super().init_signals()
        _unblock_sigterm()

    def run(self) -> None:
        """Accepts no connection until it can answer, so that a ready worker gets it, or the readiness probe fails."""
        webhook: Webhook = self.app.webhook
        webhook.start()
        reported = time.monotonic()
        while awaited := webhook.awaited():
            if webhook.draining or not self.alive:
                return
            if time.monotonic() - reported > 5:
                log.warning("not ready", extra={"waitingFor": awaited})
                reported = time.monotonic()
            self.notify()
            gevent.sleep(0.02)
        webhook.settle()
        gevent.spawn(self._check, webhook)
        serving = gevent.spawn(super().run)
        while not (webhook.draining or serving.dead):
            gevent.sleep(0.2)
        self._drain(webhook)

    def handle_exit(self, *_: object) -> None:
        if hasattr(self.app, "webhook"):
            self.app.webhook.draining = True
        else:
            self.alive = False

    def handle(self, listener: Any, client: Any, address: Any) -> None:
        try:
            with gevent.Timeout(HANDSHAKE_SECONDS, TimeoutError()):
                client.do_handshake()
        except OSError as error:
            log.debug("TLS handshake failed", extra={"peer": address[0], "error": str(error)})
            client.close()
        else:
            super().handle(listener, client, address)

    def handle_request(self, listener: Any, request: Any, client: Any, address: Any) -> None:
        # Leaving the Service's endpoints stops only new connections. The API server would keep using its old ones.
        if self.app.webhook.unready():
            request.force_close()
        self.busy += 1
        try:
            super().handle_request(listener, request, client, address)
        finally:
            self.busy -= 1

    def _check(self, webhook: Webhook) -> None:
        while True:
            try:
                webhook.check()
            except Exception:
                internal_error("health", "cannot check the watches and the certificate")
            gevent.sleep(1)

    def _drain(self, webhook: Webhook) -> None:
        """Goes on answering while the cluster learns that this replica is leaving."""
        log.info("draining")
        gevent.sleep(self.app.settings.drain_seconds)
        self.alive = False
        with gevent.Timeout(FINISH_SECONDS, False):
            webhook.recorder.flush()
            while self.busy:
                gevent.sleep(0.01)


def _unblock_sigterm() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


class _Logger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own messages to the structured log."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.getLogger().level
        self.error_log.propagate = True
