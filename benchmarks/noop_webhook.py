"""The floor for any Flask webhook: it reads each review and admits it."""

import base64
import json
import os

from flask import Flask, request

app = Flask(__name__)

# With PATCH set, every pod gets one fixed change, which shows what applying a patch costs the API server.
_CHANGE = [{"op": "add", "path": "/spec/schedulerName", "value": "batch"}]
_PATCH = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(_CHANGE).encode()).decode()}
_PATCHES = {"mutate": _PATCH} if os.environ.get("PATCH") else {}


@app.post("/<route>")
def admit(route):
    response = {"uid": request.get_json()["request"]["uid"], "allowed": True, **_PATCHES.get(route, {})}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
