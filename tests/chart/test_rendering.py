"""What the chart renders, with the real helm."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from schedpolicy.api.evictions import BLOCKING_VALUES
from schedpolicy.api.gates import Purpose
from schedpolicy.controller.gate_owners import defaults_owner, gate_owners, unwanted_owners
from schedpolicy.controller.gate_writer import SHARDS
from schedpolicy.crds.definitions import definitions
from schedpolicy.kube.paths import plural
from schedpolicy.sandbox import programs
from schedpolicy.sandbox.release import CHART, COMPONENTS
from schedpolicy.workloads.registry import GANG_SOURCES, OPERATORS
from tests.cluster.harness import VERSION

ROOT = Path(__file__).parents[2]
JUDGING = ("defaults", "pods", "pod-updates", "claims", "budgets", "pod-groups")
EVERYTHING = {
    "networkPolicy": {"enabled": True, "apiServerCIDRs": ["10.0.0.0/24"]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True},
    "dashboard": {"enabled": True},
    "tls": {"mode": "certManager", "issuerRef": {"name": "ca"}},
}


def helm(values, *args, chart=CHART):
    command = [programs.kubernetes(VERSION) / "helm", *args, chart, "--values=-", f"--kube-version={VERSION}"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, chart=CHART):
    result = helm(values, "template", "--namespace=ops", chart=chart)
    assert result.returncode == 0, result.stderr
    return {(m["kind"], m["metadata"]["name"]): m for m in yaml.load_all(result.stdout, yaml.CSafeLoader) if m}


def hooks(rendered):
    return {hook["name"]: hook for manifest in rendered.values() for hook in manifest.get("webhooks", ())}


def pod_spec(rendered, component):
    return rendered["Deployment", f"schedpolicy-{component}"]["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_it_lints_and_renders_the_same_every_time(values):
    assert helm(values, "lint", "--strict").returncode == 0
    assert render(values) == render(values)


def test_its_crds_and_version_are_the_packages():
    rendered = [manifest for (kind, _), manifest in render({}).items() if kind == "CustomResourceDefinition"]
    assert rendered == definitions(), "run `make generate`"
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (
        chart["version"]
        == chart["appVersion"]
        == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    )


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"webhok": {}}, "webhok"),
        ({"webhook": {"replica": 3}}, "replica"),
        ({"webhook": {"url": "http://plain"}}, "url"),
        ({"exemptNamespaces": ["*"]}, "exemptNamespaces"),
        ({"exemptNamespaces": ["*-system"]}, "exemptNamespaces"),
        ({"webhook": {"failurePolicy": "ignore"}}, "failurePolicy"),
        ({"webhook": {"failurePolicy": "Ignore", "gates": True}}, "gates needs webhook.failurePolicy: Fail"),
        ({"webhook": {"namespaceSelector": {"pilot": "yes"}}}, "pilot"),
        ({"tls": {"mode": "certManager"}}, "needs tls.issuerRef.name"),
        ({"webhook": {"clientCA": {"names": ["apiserver"]}}}, "needs webhook.clientCA.configMap"),
    ],
)
def test_a_wrong_value_is_refused(values, words):
    result = helm(values, "template")
    assert (result.returncode, words in result.stderr) == (1, True)


def test_a_url_replaces_the_service():
    rendered = render({"webhook": {"url": "https://hooks.example.com:9443/"}})
    assert ("Service", "schedpolicy-webhook") not in rendered
    assert hooks(rendered)["pods.schedpolicy.dev"]["clientConfig"] == {"url": "https://hooks.example.com:9443/validate"}
    controller = pod_spec(rendered, "controller")["containers"][0]
    assert "--host=hooks.example.com" in controller["args"]


def test_the_releases_own_namespace_is_always_exempt():
    selector = hooks(render({"exemptNamespaces": ["dns"]}))["defaults.schedpolicy.dev"]["namespaceSelector"]
    assert selector["matchExpressions"][0]["values"] == ["dns", "ops"]


def test_only_patterns_cost_a_match_condition():
    def conditions(exempt):
        found = hooks(render({"exemptNamespaces": exempt})).items()
        return {
            name: c["expression"] for name, h in found for c in h.get("matchConditions", ()) if "exempt" in c["name"]
        }

    assert conditions(["kube-system"]) == {}
    assert conditions(["kube-*", "dns", "gke-*"]) == dict.fromkeys(
        (f"{name}.schedpolicy.dev" for name in (*JUDGING, "templates")),
        '!request.namespace.startsWith("gke-") && !request.namespace.startsWith("kube-")',
    )


@pytest.mark.parametrize(("values", "pods"), [({}, "Fail"), ({"webhook": {"failurePolicy": "Ignore"}}, "Ignore")])
def test_pods_fail_closed_unless_told_otherwise_and_policies_always(values, pods):
    found = {name.partition(".")[0]: hook["failurePolicy"] for name, hook in hooks(render(values)).items()}
    like_pods = dict.fromkeys(JUDGING, pods)
    assert found == like_pods | {"resources": "Fail", "templates": "Ignore"}


def test_the_scheduler_can_be_left_out():
    rendered = render({"scheduler": {"enabled": False}})
    assert "schedpolicy-scheduler" not in json.dumps(list(rendered.values()))
    assert "placed-in" not in json.dumps(rendered["ValidatingAdmissionPolicy", "schedpolicy-read-only-annotations"])


def test_an_upgrade_that_reuses_the_released_values_gets_the_same_objects(tmp_path):
    """`--reuse-values` puts the old release's values.yaml in place of the new one, its node order included."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(ROOT / "tests/compatibility/released/values-default.yaml", chart / "values.yaml")
    reused, fresh = render({}, chart), render({"scheduler": {"nodeOrder": "spread"}})
    assert (reused.keys(), hooks(reused)) == (fresh.keys(), hooks(fresh))
    for component in ("webhook", "scheduler"):
        assert pod_spec(reused, component)["containers"] == pod_spec(fresh, component)["containers"]


def test_values_are_laid_over_the_pods_settings():
    webhook = {"drainSeconds": 60, "extraArgs": ["--log-level=debug"], "livenessProbe": {"timeoutSeconds": 9}}
    rendered = render(
        {
            "webhook": webhook | {"nodeSelector": {"pool": "system"}},
            "scheduler": {"leaseDurationSeconds": 30},
            "podSecurityContext": {"runAsUser": None, "runAsGroup": None},
            "securityContext": {"readOnlyRootFilesystem": False},
        }
    )
    spec = pod_spec(rendered, "webhook")
    [container] = spec["containers"]
    assert spec["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "system"}
    assert spec["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": False,
    }
    assert ("--drain=60s" in container["args"], spec["terminationGracePeriodSeconds"]) == (True, 85)
    assert container["args"][-1] == "--log-level=debug"
    assert (container["livenessProbe"]["timeoutSeconds"], container["livenessProbe"]["periodSeconds"]) == (9, 10)
    [scheduler] = pod_spec(rendered, "scheduler")["containers"]
    assert ("--lease-duration=30s" in scheduler["args"], scheduler["livenessProbe"]["timeoutSeconds"]) == (True, 5)


@pytest.mark.parametrize(("cloud", "label"), [("gke", "k8s-app"), ("aks", "app")])
def test_the_konnectivity_agents_reach_the_webhook_beside_the_listed_addresses(cloud, label):
    values = yaml.safe_load((CHART / f"values-{cloud}.yaml").read_text())
    values["networkPolicy"] |= EVERYTHING["networkPolicy"]
    addresses, agents = render(values)["NetworkPolicy", "schedpolicy-webhook"]["spec"]["ingress"][0]["from"]
    assert addresses == {"ipBlock": {"cidr": "10.0.0.0/24"}}
    assert agents == {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
        "podSelector": {"matchLabels": {label: "konnectivity-agent"}},
    }


def test_on_eks_only_the_webhook_takes_a_nodes_port_and_an_upgrade_needs_no_spare_node():
    rendered = render(yaml.safe_load((CHART / "values-eks.yaml").read_text()))
    assert [name for name in COMPONENTS if pod_spec(rendered, name).get("hostNetwork")] == ["webhook"]
    strategy = rendered["Deployment", "schedpolicy-webhook"]["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_aks_is_told_to_leave_both_configurations_alone():
    annotations = [manifest["metadata"]["annotations"] for manifest in render({}).values() if "webhooks" in manifest]
    assert [each["admissions.enforcer/disabled"] for each in annotations] == ["true", "true"]


def test_the_dashboard_arrives_whole_and_labelled_for_grafana():
    found = render(EVERYTHING)["ConfigMap", "schedpolicy-dashboard"]
    assert found["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(found["data"]["schedpolicy.json"]) == json.loads((CHART / "files/dashboard.json").read_text())


def test_with_cert_manager_the_controller_may_read_no_secret_and_write_no_configuration():
    rendered = render(yaml.safe_load((ROOT / "certs" / "values.yaml").read_text()))
    issuers = {m["metadata"]["name"] for m in yaml.safe_load_all((ROOT / "certs" / "issuer.yaml").read_text())}
    certificate = rendered["Certificate", "schedpolicy-webhook"]["spec"]
    assert (certificate["dnsNames"], certificate["issuerRef"]["name"] in issuers) == (
        ["schedpolicy-webhook.ops.svc"],
        True,
    )
    rules = [rule for kind in ("Role", "ClusterRole") for rule in rendered[kind, "schedpolicy-controller"]["rules"]]
    assert not any("secrets" in rule["resources"] for rule in rules)
    assert [rule["verbs"] for rule in rules if "webhook" in rule["resources"][0]] == [
        ["get", "list", "watch"],
        ["delete"],  # of the gates' empty owners
    ]


def test_with_gates_the_entries_for_new_objects_have_other_names_and_the_controller_may_write_only_its_own():
    off, on = render({}), render({"webhook": {"gates": True}})
    for purpose in Purpose:
        name = f"{purpose}.schedpolicy.dev"
        assert name not in hooks(on)
        assert hooks(on)[f"ungated-{name}"] | {"name": name} == hooks(off)[name]
    rules = on["ClusterRole", "schedpolicy-controller"]["rules"]
    [writing] = (rule for rule in rules if "webhook" in rule["resources"][0] and "create" in rule["verbs"])
    assert writing["resourceNames"] == [f"zz-schedpolicy-gates-{number}" for number in range(SHARDS)]


@pytest.mark.parametrize(("gates", "native"), [(False, True), (True, False), (True, True)])
def test_the_controller_removes_exactly_the_owners_that_the_chart_does_not_render(gates, native):
    rendered = render({"webhook": {"gates": gates, "nativeDefaults": native}})
    owners = {*gate_owners("zz-schedpolicy"), defaults_owner("zz-schedpolicy")}
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        absent = {name for name in owners if (kind, name) not in rendered}
        assert set(unwanted_owners(rendered[kind, "zz-schedpolicy"])) == absent


def test_the_scheduler_and_the_forecasts_may_list_every_kind_that_can_be_a_gang():
    rendered = render({})
    for account in ("scheduler", "controller"):
        rules = [rule for rule in rendered["ClusterRole", f"schedpolicy-{account}"]["rules"] if "list" in rule["verbs"]]
        listed = {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}
        assert {(each.group, plural(each.kind)) for each in GANG_SOURCES} <= listed


def test_the_annotations_that_call_on_an_update_are_those_that_block_evictions():
    [condition] = hooks(render({}))["pod-updates.schedpolicy.dev"]["matchConditions"]
    assert dict(re.findall(r"\['([^']+)', '([^']*)'\]", condition["expression"])) == BLOCKING_VALUES


def test_every_operators_kind_that_eval_knows_gets_template_warnings():
    rules = hooks(render({}))["templates.schedpolicy.dev"]["rules"]
    covered = {(group, resource) for rule in rules for group in rule["apiGroups"] for resource in rule["resources"]}
    assert covered == {(each.group, plural(each.kind)) for each in OPERATORS if each.plan and each.group}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, which conda-forge's prometheus lacks")
def test_each_alert_fires_on_its_fault_and_not_otherwise():
    cases = Path(__file__).with_name("alert_cases.yaml")
    result = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
