"""Health and metrics routes, and the small HTTPS server that offers them in the controller and the scheduler."""

import logging
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus

from flask import Blueprint, Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from schedpolicy.api.errors import UserError
from schedpolicy.kube.access import Access
from schedpolicy.kube.client import Client
from schedpolicy.tls import certificates
from schedpolicy.tls.serving import server_context


def routes(client: Client, unready: Callable[[], str], registry: CollectorRegistry = REGISTRY) -> Blueprint:
    """Makes /healthz, /readyz and /metrics. `unready` returns why the process should get no traffic, or nothing."""
    blueprint, access = Blueprint("monitoring", __name__), Access(client)

    @blueprint.get("/healthz")
    def healthz() -> Response:
        return plain("ok")

    @blueprint.get("/readyz")
    def readyz() -> Response:
        return plain(reason, HTTPStatus.SERVICE_UNAVAILABLE) if (reason := unready()) else plain("ok")

    @blueprint.get("/metrics")
    def metrics() -> Response:
        status = access.check(request.headers.get("Authorization", ""), "/metrics")
        if status != HTTPStatus.OK:
            return plain(f"{status.phrase}: send the bearer token of a user who may get the URL /metrics", status)
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    return blueprint


def plain(text: str, status: int = HTTPStatus.OK) -> Response:
    return Response(text + "\n", status, {"X-Content-Type-Options": "nosniff"}, mimetype="text/plain")


class _Handler(WSGIRequestHandler):
    timeout = 10


def serve(address: tuple[str, int], client: Client, unready: Callable[[], str]) -> None:
    """Serves the routes from background threads, with a certificate of its own, as kube-scheduler does."""
    app = Flask(__name__)
    app.register_blueprint(routes(client, unready))
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    identity = certificates.throwaway(["localhost"])[1]
    context = server_context(certificates.pem(identity.certificate), identity.key_pem)
    with listen(address) as listener:
        server = ThreadedWSGIServer(listener.getsockname()[0], address[1], app, _Handler, fd=listener.fileno())
    # Left to the accepting thread, one silent caller's handshake would hold up all the others.
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.ssl_context = context  # or each failed handshake would print a traceback
    threading.Thread(target=server.serve_forever, args=(None,), name="monitoring", daemon=True).start()


def listen(address: tuple[str, int]) -> socket.socket:
    """Opens a listening socket. An empty host is every address, of both families where the machine has them."""
    both = not address[0] and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address[0] else socket.AF_INET
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=both, backlog=2048)
    except OSError as error:
        raise UserError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from None
