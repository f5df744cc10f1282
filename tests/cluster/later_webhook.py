"""Somebody else's mutating webhook, which the API server calls after schedpolicy's unless its name sorts earlier."""

import base64
import json
import threading
from contextlib import contextmanager

from flask import Flask, request
from werkzeug.serving import make_server

from schedpolicy.sandbox.processes import LOOPBACK
from schedpolicy.tls import certificates
from schedpolicy.tls.serving import server_context
from tests.cluster.harness import eventually, pod, unique


@contextmanager
def later_webhook(kube, patch_for, *, last_word=False, name="zzz"):
    """In the test's namespace, each new pod gets the JSON patch that `patch_for` returns for it, if any."""
    app, (authority, serving), called = Flask(__name__), certificates.throwaway([LOOPBACK]), threading.Event()

    @app.post("/")
    def review():
        called.set()
        response = {"uid": request.json["request"]["uid"], "allowed": True}
        if patch := patch_for(request.json["request"]["object"]):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        return request.json | {"response": response}

    context = server_context(certificates.pem(serving.certificate), serving.key_pem)
    server = make_server(LOOPBACK, 0, app, threaded=True, ssl_context=context)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    bundle = base64.b64encode(certificates.pem(authority.certificate)).decode()
    hook = {
        "name": "later.example.com",
        "clientConfig": {"url": f"https://{LOOPBACK}:{server.port}/", "caBundle": bundle},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "reinvocationPolicy": "IfNeeded" if last_word else "Never",
    }
    kube.create({"kind": "MutatingWebhookConfiguration", "metadata": {"name": unique(name)}, "webhooks": [hook]})
    try:
        eventually(lambda: kube.submit(pod(), dry_run=True) and called.is_set())
        yield
    finally:
        server.shutdown()
