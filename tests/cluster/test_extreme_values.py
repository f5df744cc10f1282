"""Whatever the API server stores costs only that object: another tenant's pod is still defaulted, judged and bound."""

import random
import sys

import orjson
import pytest

from schedpolicy.api.decoding import is_whole
from schedpolicy.api.names import CLUSTER_POLICY, QUEUE
from schedpolicy.engine.kinds import BUILT_IN
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.policy import store
from schedpolicy.sandbox import cluster
from tests.cluster import extremes
from tests.cluster.harness import CLUSTER_SCOPED, MINOR, VERSION, Cluster, eventually, pod
from tests.cluster.rig import short_and_long
from tests.cluster.scheduler.stage import Stage, manifest, scheduled_condition

pytestmark = pytest.mark.skipif(MINOR < 34 or sys.platform != "linux", reason="needs the API of devices")
TRIES = 6  # to find an extreme form that the API server stores


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    with cluster.sandbox(tmp_path_factory.mktemp("extremes"), VERSION, nodes=0, empty=True) as started:
        for each in extremes.foreign_kinds():
            Stage(started.plane).install_kind(each.api_version, each.kind)
        yield started


@pytest.fixture(scope="module")
def bystander(release):
    kube = Cluster(release.plane)
    kube.add_node("own", {"pool": "own"})
    kube.add_policy({"schedulerNames": {"allowed": ["schedpolicy"], "default": "schedpolicy"}})
    return kube


def store_it(tenant, found):
    namespace = None if found["kind"] in (*CLUSTER_SCOPED, "VolumeAttachment") else tenant.namespace
    stored = tenant.client.create(path(found["kind"], namespace, api_version=found["apiVersion"]), found)
    if found["kind"] == "Node":  # it would never become ready
        tenant.client.patch(path("Node", None, found["metadata"]["name"]), {"spec": {"taints": None}})
    return stored


def is_stored(tenant, found):
    try:
        return bool(store_it(tenant, found))
    except ApiError as error:
        refusal = str(error)
    assert "schedpolicy cannot" not in refusal
    return False


def assert_undisturbed(release, bystander):
    assert bystander.submit(pod(schedulerName="other"), dry_run=True).status == 403
    name = bystander.create(pod(nodeSelector={"pool": "own"}))["metadata"]["name"]
    eventually(lambda: bystander.get("Pod", name)["spec"].get("nodeName") == "own")
    policy = bystander.add_policy({"priority": {"min": 1}}, enforcement="audit", sync=False)["metadata"]["name"]
    eventually(lambda: bystander.get(CLUSTER_POLICY, policy).get("status", {}).get("violations") == 1)
    bystander.client.delete(path(CLUSTER_POLICY, None, policy))
    bystander.client.delete(bystander.url("Pod", name), {"gracePeriodSeconds": 0})
    for process in release.plane.supervisor.processes:
        if process.name.startswith(tuple(release.components())):
            errors = [orjson.loads(line) for line in process.log.read_text().splitlines() if "Traceback" in line]
            assert not errors, errors[0].get("exc_info")


def test_every_watched_kind_is_drawn():
    assert {found["kind"] for found in extremes.everything("a", "b", None)} >= {*BUILT_IN, *store.KINDS}


def test_fields_that_nobody_reads_do_not_matter(release, bystander):
    tenant = Stage(release.plane)
    for found in extremes.everything("deep", tenant.namespace, None):
        fields = extremes.deep_fields(1100)
        fields[0]["apiVersion"] = found["apiVersion"]
        store_it(tenant, found | {"metadata": found["metadata"] | {"managedFields": fields}})
        if found["kind"] == "Job":  # nothing checks a template's, so they can hold any text
            fields[0]["fieldsV1"] = orjson.Fragment(b'{"b":"\xff"}')
            found["spec"]["template"]["metadata"] = {"managedFields": fields}
            store_it(tenant, found | {"metadata": {"name": "not-unicode"}})
    assert not is_whole(tenant.get("Pod", "deep-pinned"))
    assert not is_whole(tenant.get("Job", "not-unicode"))
    assert_undisturbed(release, bystander)
    tenant.add_node("small", {"pool": "small"}, room={"cpu": "1"})
    deep = manifest("bound", nodeName="small")
    store_it(tenant, deep | {"metadata": deep["metadata"] | {"managedFields": extremes.deep_fields(1100)}})
    tenant.add_pod("second", nodeSelector={"pool": "small"})
    assert "1 with insufficient cpu" in tenant.waits("second", "Unschedulable")


def test_a_claim_with_unreadable_parameters_costs_only_its_pod(release, bystander):
    tenant = Stage(release.plane)
    for number, parameters in enumerate(extremes.UNREADABLE):
        name = f"opaque-{number}"
        for found in extremes.everything(name, tenant.namespace, orjson.Fragment(parameters)):
            if (
                found["kind"] in (QUEUE, "Node", "DeviceClass", "ResourceSlice", "ResourceClaim")
                or found["metadata"]["name"] == f"{name}-claim"
            ):
                store_it(tenant, found)
        message = eventually(lambda name=name: scheduled_condition(tenant.get("Pod", f"{name}-claim")).get("message"))
        assert "parameters" in message
    assert_undisturbed(release, bystander)


@pytest.mark.timeout(900)
@short_and_long("rounds", 3, 20)
def test_extreme_values_in_every_watched_kind(release, bystander, rounds):
    tenant, rng, stored = Cluster(release.plane), random.Random(40), 0
    for number in range(rounds):
        for found in extremes.everything(f"round-{rounds}-{number}", tenant.namespace, None):
            forms = (extremes.extreme(found, rng) for _ in range(TRIES))
            if any(is_stored(tenant, form) for form in forms):
                stored += 1
            else:
                is_stored(tenant, found)
        assert_undisturbed(release, bystander)
    assert stored > 25 * rounds
