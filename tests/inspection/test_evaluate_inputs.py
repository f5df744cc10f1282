"""`eval` on files as people have them: operators' kinds, kustomizations, LimitRanges and pods from a cluster."""

import pytest
import yaml

from schedpolicy.crds.validation import dotted
from tests.inspection.test_evaluate import NORMAL, result
from tests.operators import custom_workloads
from tests.policy.objects import policy, priority_classes, selecting, workload

POOL = {"nodes": {"matchLabels": {"pool": "a"}}, "nodeNames": {"allowed": []}}


def results(cli, policies, manifest):
    ran = cli("eval -p p.yaml -n main -o json", p=policies, stdin=[manifest])
    return ran.code, ran.json["results"]


@pytest.mark.parametrize("kind", custom_workloads())
def test_each_template_of_any_kind_is_judged_and_fixed_in_its_place(cli, kind):
    manifest, paths = custom_workloads(priorityClassName="high")[kind]
    code, found = results(cli, [policy("a", NORMAL)], manifest)
    assert code == 1
    assert [dotted(each["fix"][0]["path"]) for each in found] == [f"spec.{p}.spec.priorityClassName" for p in paths]
    assert len({(each["role"], each["line"]) for each in found}) == len(paths)
    code, found = results(cli, [policy("a", NORMAL)], custom_workloads()[kind][0])
    assert (code, {each["pod"]["spec"]["priorityClassName"] for each in found}) == (0, {"normal"})


def test_the_labels_that_an_operator_adds_count(cli):
    workers = policy("a", NORMAL, **selecting(**{"training.kubeflow.org/replica-type": "worker"}))
    _, found = results(cli, [workers], custom_workloads()["PyTorchJob"][0])
    assert {each["role"]: bool(each["changes"]) for each in found} == {"master": False, "worker": True}


def test_a_volcano_job_hands_its_own_fields_down(cli):
    job = custom_workloads(schedulerName=None)["Job"][0]
    job["spec"]["priorityClassName"] = "high"
    _, found = results(cli, [policy("a", NORMAL)], job)
    assert [each["fix"][0]["path"] for each in found] == [["spec", "priorityClassName"]] * 2
    _, found = results(cli, [policy("a", {"schedulerNames": {"denied": ["volcano"]}})], job)
    assert 'spec.schedulerName is "volcano"' in found[0]["denial"]
    assert all(step["action"] != "remove" for step in found[0]["fix"])


def test_a_scheduling_field_outside_any_template_is_named(cli):
    spark = {"apiVersion": "example.com/v1", "kind": "App", "metadata": {"name": "a"}}
    ran = cli("eval -p p.yaml", p=[policy("a", POOL)], stdin=[spark | {"spec": {"nodeSelector": {"pool": "b"}}}])
    assert "<stdin>:6: App/a: spec.nodeSelector is outside a pod template" in ran.err
    assert "Skipped these kinds: App." in ran.out


def test_a_malformed_template_is_an_error_with_its_path(cli):
    ran = cli("eval -p p.yaml", p=[policy("a", POOL)], stdin=[custom_workloads(tolerations=5)["Rollout"][0]])
    assert (ran.code, "Rollout/train: spec.template.spec.tolerations: must be a list" in ran.err) == (2, True)


@pytest.mark.parametrize("path", ["app/prod", "app/prod/kustomization.yaml", "app"])
def test_a_kustomization_is_rendered(cli, tmp_path, path):
    patch = workload("Deployment", priorityClassName="high")
    del patch["spec"]["template"]["spec"]["containers"]
    files = {
        "base/web": workload("Deployment"),
        "base/kustomization": {"resources": ["web.yaml"]},
        "prod/patch": patch,
        "prod/kustomization": {"resources": ["../base"], "patches": [{"path": "patch.yaml"}]},
    }
    for name, content in files.items():
        (file := tmp_path / f"app/{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(yaml.safe_dump(content))
    ran = cli(f"eval -p p.yaml {path}", p=[policy("a", NORMAL)])
    assert (ran.code, ran.out.splitlines()[-1]) == (1, "1 workload: 0 admitted unchanged, 0 changed, 1 denied.")
    (tmp_path / "app/base/web.yaml").unlink()
    ran = cli(f"eval -p p.yaml {path}")
    assert (ran.code, "kubectl kustomize failed" in ran.err) == (2, True)


def test_limit_ranges(cli):
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l", "namespace": "main"}}
    limits["spec"] = {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
    sized = policy("a", NORMAL, resourceSelector={"present": ["memory"]})
    assert not result(cli, [sized], workload("Job"))["changes"]
    assert result(cli, [sized, limits], workload("Job"))["changes"]
    large = workload(containers=[{"name": "c", "resources": {"limits": {"memory": "2Gi"}}}])
    assert "must have a limit of at most 1Gi memory" in result(cli, [sized, limits], large)["denial"]


def running(metadata=None, **spec):
    pod = workload(nodeName="n1", **spec)
    return pod | {"metadata": pod["metadata"] | {"uid": "1"} | (metadata or {}), "status": {"phase": "Running"}}


def test_a_pod_from_a_cluster_is_judged_as_it_stands(cli):
    policies, inside = [policy("a", POOL)], {"nodeSelector": {"pool": "a"}}
    assert result(cli, policies, running(**inside))["admitted"]
    assert "rule nodeNames" in result(cli, policies, workload(nodeName="n1", **inside))["denial"]
    authored = {"managedFields": [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]}
    assert "rule nodeNames" in result(cli, policies, running(authored, **inside))["denial"]
    older = result(cli, policies, running())
    assert "rule nodes" in older["denial"]
    assert older["notes"][-1] == "its replacement would be changed: nodes: any -> pool=a"
    warned = result(cli, [policy("a", POOL, enforcement="warn")], running())
    assert (warned["admitted"], "rule nodes" in warned["warnings"][0]) == (True, True)


def test_a_running_pod_keeps_the_priority_that_it_was_given(cli):
    policies = [policy("a", NORMAL), *priority_classes()]
    assert result(cli, policies, running(priorityClassName="low", priority=7))["admitted"]


def test_without_a_cluster_the_policies_must_be_named(cli):
    ran = cli("eval -", stdin=[workload()])
    assert (ran.code, "name the policies with --policies, or pass --live" in ran.err) == (2, True)
