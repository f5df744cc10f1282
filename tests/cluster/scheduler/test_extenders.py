import base64
import ssl

import pytest
import yaml

from schedpolicy.sandbox.release import CHART
from schedpolicy.tls import certificates
from schedpolicy.tls.serving import server_context
from tests.cluster.harness import eventually
from tests.cluster.scheduler.servers import Extender

SCHEDULERS = ("default-scheduler", "schedpolicy")


def configured(stage, *extenders):
    """The flag for a file with these extenders, as the chart writes it."""
    values = yaml.safe_dump({"scheduler": {"extenders": list(extenders)}})
    rendered = stage.plane.call("helm", "template", CHART, "-stemplates/scheduler.yaml", "--values=-", stdin=values)
    (config_map,) = (found for found in yaml.safe_load_all(rendered) if found["kind"] == "ConfigMap")
    (file := stage.plane.state / "extenders.yaml").write_text(config_map["data"]["scheduler.yaml"])
    return f"--config={file}"


def shape(value):
    """The field names and types of a request, down to the Kubernetes objects in it."""
    if isinstance(value, dict):
        whole = "spec" in value
        return "object" if whole else {name: shape(field) for name, field in value.items() if name != "metadata"}
    return [shape(value[0])] if isinstance(value, list) else type(value).__name__


@pytest.fixture
def mutual_tls(tmp_path):
    """A server's context that insists on a client certificate, and the `tlsConfig` that it takes."""
    authority, identity = certificates.throwaway(["extender.example"])
    chain = certificates.pem(identity.certificate)
    (tmp_path / "ca.crt").write_bytes(certificates.pem(authority.certificate))
    (tmp_path / "tls.key").write_bytes(identity.key_pem)
    context = server_context(chain, identity.key_pem, str(tmp_path / "ca.crt"))
    context.verify_mode = ssl.CERT_REQUIRED
    files = {"caFile": str(tmp_path / "ca.crt"), "keyFile": str(tmp_path / "tls.key")}
    return context, {"serverName": "extender.example", "certData": base64.b64encode(chain).decode(), **files}


@pytest.mark.parametrize("cached", [False, True], ids=["whole nodes", "node names"])
def test_one_extender_serves_both_schedulers_alike(stage, mutual_tls, cached):
    stage.add_classes()
    for name in ("bad", "plain", "best"):
        stage.add_node(name, room={"cpu": "2"})
    with Extender(stage.client, mutual_tls[0]) as extender:
        verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")}
        entry = {"urlPrefix": f"{extender.url}/v1/", "weight": 100, "nodeCacheCapable": cached, **verbs}
        entry |= {"enableHTTPS": True, "tlsConfig": mutual_tls[1]}
        stage.plane.start_kube_scheduler({"extenders": [entry]})
        stage.start(configured(stage, entry))
        for name in SCHEDULERS:
            stage.add_pod(name, schedulerName=name)
            assert stage.bound(name) == "best"
            assert stage.get("Pod", name)["metadata"]["annotations"]["bound-by"] == "extender"
        stage.client.delete(stage.url("Node", "best"))
        stage.add_pod("safe", "2", nodeName="bad")
        for name in SCHEDULERS:
            stage.add_pod(f"victim-of-{name}", "2", nodeName="plain", priorityClassName="low")
            stage.add_pod(f"probe-{name}", "3", schedulerName=name)
            stage.waits(f"probe-{name}", "Unschedulable")  # by now it has seen the victim
            stage.add_pod(f"urgent-{name}", "2", schedulerName=name, priorityClassName="high")
            assert stage.bound(f"urgent-{name}") == "plain"
            stage.client.delete(stage.url("Pod", f"urgent-{name}"))
        assert stage.placed()["safe"] == 1
        for verb in ("filter", "prioritize", "bind"):
            theirs, ours = (shape(extender.asked(verb, name)[0]) for name in SCHEDULERS)
            assert ours == theirs
        field = "NodeNameToMetaVictims" if cached else "NodeNameToVictims"
        theirs, ours = (extender.asked("preempt", f"urgent-{name}")[-1] for name in SCHEDULERS)
        assert (ours.keys(), shape(ours[field]["plain"])) == (theirs.keys(), shape(theirs[field]["plain"]))


def test_a_faulty_extender_fails_only_the_pods_that_need_it(stage):
    faults = {
        "slow": ({"filterVerb": "hang", "httpTimeout": "1h"}, None),
        "late": ({"filterVerb": "hang", "httpTimeout": "200ms"}, "no answer within 0.2s"),
        "crash": ({"filterVerb": "crash"}, "the status 500"),
        "babble": ({"filterVerb": "babble"}, "not JSON"),
        "decline": ({"filterVerb": "decline"}, "out of licences"),
        "unbound": ({"bindVerb": "decline"}, "out of licences"),
        "optional": ({"filterVerb": "crash", "ignorable": True}, None),
    }
    stage.add_node("node", room={"cpu": "100"})
    with Extender(stage.client) as extender:
        entries = [
            {
                "urlPrefix": f"{extender.url}/{name}",
                "managedResources": [{"name": f"example.com/{name}", "ignoredByScheduler": True}],
                **fields,
            }
            for name, (fields, _) in faults.items()
        ]
        stage.start(configured(stage, *entries))
        stage.add_pods("queued", 20, requests={"example.com/slow": "1"})
        for name in faults:
            stage.add_pod(name, requests={f"example.com/{name}": "1"})
        stage.add_pod("plain")
        assert stage.bound("plain") == stage.bound("optional") == "node"
        for name, (_, words) in faults.items():
            if words:
                message = stage.waits(name, "SchedulerError")
                assert (words in message, message.count(f"{extender.url}/{name}")) == (True, 1), message
        assert not stage.node_of("slow")
        extender.released.set()
        eventually(lambda: stage.placed() == {"plain": 1, "optional": 1, "slow": 1, "late": 1, "queued": 20})


def test_an_extender_with_an_unknown_certificate_is_not_asked(stage, mutual_tls):
    stage.add_node("node")
    with Extender(stage.client, mutual_tls[0]) as extender:
        tls = mutual_tls[1] | {"serverName": "another.example"}
        stage.start(configured(stage, {"urlPrefix": extender.url, "filterVerb": "filter", "tlsConfig": tls}))
        stage.add_pod("web")
        assert "certificate" in stage.waits("web", "SchedulerError")
        assert not extender.calls
