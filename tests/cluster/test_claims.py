"""Device claims in admission and in the reporting commands, behind a real API server."""

import pytest

from schedpolicy.api.claims import CLAIM, CLASS_RESOURCE, TEMPLATE, ClaimName
from schedpolicy.kube.claims import MAX_GETS, ClaimReader
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from tests.cluster.harness import MINOR, VERSION, Cluster, pod
from tests.policy import objects
from tests.policy.objects import claiming

SMALL_ONLY = {"deviceClasses": {"allowed": ["small-*"]}}
PLAIN_NODES = {"nodes": {"matchLabels": {"pool": "plain"}}}
GPU = [f"{CLASS_RESOURCE}large-gpu"]

with_claims_api = pytest.mark.skipif(MINOR < 34, reason="resource.k8s.io/v1 is served from Kubernetes 1.34")


def claim(kind, name, *requests):
    return objects.claim(kind, name, *requests) | {"metadata": {"name": name}}


def test_pods_without_claims_need_no_claims_api(kube):
    kube.add_policy(SMALL_ONLY)
    kube.add_policy(PLAIN_NODES, resourceSelector={"absent": GPU})
    assert "affinity" in kube.create(pod())["spec"]


@with_claims_api
def test_claims_templates_and_the_pods_that_name_older_ones_are_judged(kube):
    kube.create(claim(CLAIM, "older", "large-gpu"))
    kube.add_policy(SMALL_ONLY, name="small-only")
    kube.create(claim(CLAIM, "fine", "small-gpu"))
    kube.create(pod(**claiming(["fine", "not-yet"])))
    refused = [claim(CLAIM, "c", "large-gpu"), claim(TEMPLATE, "t", ["small-gpu", "large-gpu"])]
    many = [f"none-{n}" for n in range(MAX_GETS)]
    for manifest in (*refused, pod(**claiming(["older"])), pod(**claiming([*many, "older"]))):
        reply = kube.submit(manifest)
        assert (reply.status, "small-only, rule deviceClasses" in reply.message) == (403, True), reply.message
    assert kube.send("PATCH", kube.url(CLAIM, "older"), {"metadata": {"labels": {"still": "editable"}}}).ok


@with_claims_api
def test_an_exempt_namespace_may_claim_anything(kube):
    kube.add_policy(SMALL_ONLY, namespaces=[kube.namespace, "kube-system"])
    assert kube.send("POST", path(CLAIM, "kube-system") + "?dryRun=All", claim(CLAIM, "c", "large-gpu")).ok


@with_claims_api
def test_a_selector_sees_claims_on_creation_on_updates_and_in_templates(kube):
    kube.add_policy(PLAIN_NODES, resourceSelector={"absent": GPU})
    kube.add_policy({"tolerations": {"denied": [{"key": "spot"}]}}, resourceSelector={"present": GPU})
    claimant = pod("claimant", **claiming(templates=["gpu"]))
    assert "ResourceClaimTemplate/gpu does not exist" in kube.submit(claimant).message
    assert kube.submit(pod(resourceClaims=[{"name": "c", "resourceClaimName": ".."}])).status == 422
    kube.create(claim(TEMPLATE, "gpu", "large-gpu"))
    stored = kube.create(claimant)
    assert "affinity" not in stored["spec"]
    spot = [{"key": "spot", "operator": "Exists"}]
    update = {"spec": {"tolerations": stored["spec"]["tolerations"] + spot}}
    assert "rule tolerations" in kube.send("PATCH", kube.url("Pod", "claimant"), update).message
    template = {"spec": claimant["spec"] | {"tolerations": spot, "restartPolicy": "Never"}}
    job = kube.submit({"kind": "Job", "metadata": {"name": "j"}, "spec": {"template": template}}, dry_run=True)
    assert "rule tolerations" in job.warnings[0]


@with_claims_api
def test_the_reporting_commands_see_claims(kube, cli):
    kube.create(claim(CLAIM, "older", "large-gpu"))
    kube.create(pod("claimant", **claiming(["older"])))
    stored = kube.add_policy(SMALL_ONLY)
    flags = f"--kubeconfig={kube.plane.kubeconfig} --namespace={kube.namespace}"
    for command in ("audit", "explain pod claimant", "eval -p all.yaml all.yaml"):
        ran = cli(f"{command} {flags}", all=[stored, pod("p", **claiming(["older"]))])
        assert 'a device class of ResourceClaim/older is "large-gpu"' in " ".join(ran.out.split()), ran


@pytest.mark.long
@pytest.mark.skipif(MINOR != 34, reason="it needs a version that has both v1beta1 and the feature gate")
@pytest.mark.parametrize("gates", ["false", "true"])
def test_a_class_is_known_by_its_extended_resource(tmp_path, gates):
    options = {"settings": [f"webhook.gates={gates}"], "feature_gates": {"DRAExtendedResource": True}}
    with cluster.sandbox(tmp_path, VERSION, nodes=0, empty=True, **options) as release:
        kube = Cluster(release.plane)
        other = kube.add_namespace()
        kube.create(
            {"kind": "DeviceClass", "metadata": {"name": "large-gpu"}, "spec": {"extendedResourceName": "a.io/gpu"}}
        )
        kube.create(claim(CLAIM, "older", "large-gpu") | {"metadata": {"name": "older", "namespace": other}})
        policies = [kube.add_policy(SMALL_ONLY)]
        policies += [kube.add_policy(PLAIN_NODES, namespaces=[other], resourceSelector={"present": ["a.io/gpu"]})]
        for each in policies:
            assert not kube.kubectl("wait", "--for=condition=Ready", f"spol/{each['metadata']['name']}").returncode

        def requesting(name, **metadata):
            return pod(None, metadata, containers=[{"name": "c", "image": "i", "resources": {"limits": {name: "1"}}}])

        assert 'serves a.io/gpu is "large-gpu"' in kube.submit(requesting("a.io/gpu")).message
        assert kube.submit(requesting("a.io/fpga")).ok
        for manifest in (pod(None, {"namespace": other}, **claiming(["older"])), requesting(GPU[0], namespace=other)):
            assert "affinity" in kube.create(manifest)["spec"]
        beta = path(CLAIM, kube.namespace, api_version="resource.k8s.io/v1beta1")
        request = {"name": "gpu", "deviceClassName": "large-gpu"}
        reply = kube.send("POST", beta, {"metadata": {"name": "beta"}, "spec": {"devices": {"requests": [request]}}})
        assert "rule deviceClasses" in reply.message


@pytest.mark.skipif(MINOR != 34, reason="it needs a version that has both v1 and v1beta1")
def test_claims_are_read_where_only_a_beta_is_served(tmp_path):
    flags = ["--runtime-config=resource.k8s.io/v1=false,resource.k8s.io/v1beta1=true"]
    with cluster.control_plane(tmp_path, VERSION, flags) as plane:
        body = {"metadata": {"name": "c"}, "spec": {"devices": {"requests": [{"name": "r", "deviceClassName": "gpu"}]}}}
        plane.client.create(path(CLAIM, "default", api_version="resource.k8s.io/v1beta1"), body)
        reader = ClaimReader(plane.client)
        assert [reader(ClaimName(CLAIM, "default", name)) for name in ("c", "missing")] == [("gpu",), None]
        assert reader.device_classes() == {}
