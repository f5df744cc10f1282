"""Servers on loopback: an extender, and a proxy to the API server that loses and delays requests."""

import json
import logging
import ssl
import threading
import time
from contextlib import suppress

import urllib3
from werkzeug import Request, Response
from werkzeug.serving import make_server

from schedpolicy.kube.paths import path
from schedpolicy.sandbox.processes import LOOPBACK


class Server:
    def __init__(self, tls=None):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.released = threading.Event()  # what a handler that hangs waits for
        self._server = make_server(LOOPBACK, 0, Request.application(self.handle), threaded=True, ssl_context=tls)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()


def failure(status):
    return Response(json.dumps({"message": f"the proxy says {status}"}), status)


def throttle(seconds=1):
    """As API Priority and Fairness answers."""
    return Response("Too many requests, please try again later.\n", 429, {"Retry-After": str(seconds)})


class Proxy(Server):
    """Set `on_bind`, `on_watch` or `on_other` to a function of the request that returns a response, or None."""

    def __init__(self, plane):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.state / "server.crt", plane.state / "server.key")
        super().__init__(tls)
        # werkzeug closes each connection after one request. If its accepting thread also made the handshakes, a
        # Lease's renewal would wait behind those of a whole burst of binds, as it does at no API server.
        self._server.socket.do_handshake_on_connect = False
        self.on_bind = self.on_watch = self.on_other = lambda request: None
        self.requests, self.watched = [], set()
        self._watches = []
        self.is_late = lambda url, opened: False  # whether such a watch shows nothing until `released`
        trusting = plane.client.configuration.tls
        self._pool = urllib3.HTTPSConnectionPool(LOOPBACK, plane.api_server.port, ssl_context=trusting, maxsize=64)

    def handle(self, request):
        self.requests.append((request.method, request.path))
        request.get_data()
        if request.path.endswith("/binding"):
            return self.on_bind(request) or self.forward(request)
        return (self.on_watch if "watch" in request.args else self.on_other)(request) or self.forward(request)

    def forward(self, request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        watch = "watch" in request.args
        answer = self._pool.urlopen(
            request.method, request.full_path, request.get_data(), headers, retries=False, preload_content=not watch
        )
        if watch:
            self._watches.append(answer)
        passed = {name: value for name, value in answer.headers.items() if name == "Retry-After"}
        return Response(self._stream(answer, request.path) if watch else answer.data, answer.status, passed)

    def end_watches(self):
        while self._watches:
            with suppress(OSError, ValueError, RuntimeError):
                self._watches.pop().shutdown()

    def _stream(self, answer, url):
        opened = time.monotonic()
        self.watched.add(url)
        yield b""
        with suppress(urllib3.exceptions.HTTPError):
            for chunk in answer.stream(None):
                if self.is_late(url, opened):
                    self.released.wait()
                yield chunk


class Extender(Server):
    """Refuses nodes named `bad…`, favours those named `best…`, lets pods be evicted only on the rest, and binds."""

    def __init__(self, client, tls=None):
        super().__init__(tls)
        self.calls = []  # the verb and the body of each
        self._client = client

    def handle(self, request):
        verb, body = request.path.rpartition("/")[2], request.get_json()
        self.calls.append((verb, body))
        answer = getattr(self, verb)(body)
        return answer if isinstance(answer, Response) else Response(json.dumps(answer))

    def asked(self, verb, pod):
        """The bodies of the calls about a pod."""
        named = [(found, body.get("PodName") or body["Pod"]["metadata"]["name"], body) for found, body in self.calls]
        return [body for found, name, body in named if (found, name) == (verb, pod)]

    @staticmethod
    def nodes(body):
        return body["NodeNames"] or [node["metadata"]["name"] for node in body["Nodes"]["items"]]

    def filter(self, body):
        failed = {name: "has no licence" for name in self.nodes(body) if name.startswith("bad")}
        if body["NodeNames"]:
            return {"NodeNames": [name for name in body["NodeNames"] if name not in failed], "FailedNodes": failed}
        kept = [node for node in body["Nodes"]["items"] if node["metadata"]["name"] not in failed]
        return {"Nodes": {"items": kept}, "FailedNodes": failed}

    def refuse(self, body):
        return {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(self.nodes(body), "is refused")}

    def prioritize(self, body):
        return [{"Host": name, "Score": 10 * name.startswith("best")} for name in self.nodes(body)]

    def preempt(self, body):
        offered = body["NodeNameToMetaVictims"] or body["NodeNameToVictims"]
        allowed = {
            node: {"Pods": [{"UID": pod.get("UID") or pod["metadata"]["uid"]} for pod in victims["Pods"]]}
            for node, victims in offered.items()
            if not node.startswith("bad")
        }
        return {"NodeNameToMetaVictims": allowed}

    def bind(self, body):
        metadata = {"name": body["PodName"], "uid": body["PodUID"], "annotations": {"bound-by": "extender"}}
        binding = {"metadata": metadata, "target": {"name": body["Node"]}}
        self._client.create(path("Pod", body["PodNamespace"], body["PodName"], "binding"), binding)
        return {"Error": ""}

    def hang(self, body):
        self.released.wait()
        return self.filter(body)

    def decline(self, body):
        return {"error": "out of licences"}

    def crash(self, body):
        return Response("oh no", 500)

    def babble(self, body):
        return Response("<html>")
