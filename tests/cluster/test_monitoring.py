"""Metrics: who may read them, that they add up, and that a real Prometheus runs the chart's alerts and dashboard."""

import json
import re
import time
from contextlib import closing, suppress
from string import Template

import pytest
import urllib3
import yaml

from schedpolicy.api.names import CLUSTER_POLICY, QUEUE, QUEUE_LABEL
from schedpolicy.sandbox import programs
from schedpolicy.sandbox.processes import LOOPBACK, free_port
from schedpolicy.sandbox.release import CHART
from tests.cluster.harness import eventually, pod
from tests.cluster.rig import Rig, call, review, workers

ALERTS = CHART / "files" / "alerts.yaml"


@pytest.fixture(scope="module")
def rig(plane):
    with closing(Rig(plane, replicas=1)) as started:
        yield started


@pytest.fixture(scope="module")
def scheduler(rig):
    rig.release.wait(started := rig.release.start("scheduler"))
    return started


def test_metrics_need_a_token_that_may_read_them(rig, scheduler):
    namespace, tokens = rig.kube.namespace, {}
    for account in ("reader", "stranger"):
        rig.kube.create({"kind": "ServiceAccount", "metadata": {"name": account}})
        tokens[account] = rig.plane.token(namespace, account)
    binding = ["--clusterrole=schedpolicy-metrics-reader", f"--serviceaccount={namespace}:reader"]
    rig.plane.call("kubectl", "create", "clusterrolebinding", "reader", *binding)
    for process in (*rig.replicas, *rig.controllers, scheduler):
        headers = [
            {},
            *({"Authorization": f"Bearer {token}"} for token in ("guess", tokens["stranger"], tokens["reader"])),
        ]
        assert [call(process.port, "GET", "/metrics", headers=each)[0] for each in headers] == [401, 401, 403, 200]
        assert call(process.port, "GET", "/healthz")[0] == 200


def test_metrics_add_up_across_workers_and_outlive_them(rig):
    replica = rig.release.start("webhook", "--workers=3")
    rig.release.wait(replica)
    for _ in range(3):
        for _ in range(20):
            assert call(replica.port, "POST", "/mutate", review(rig.kube.namespace))[0] == 200
        workers(replica)[0].kill()
        time.sleep(0.2)
    figures = rig.metrics(replica)
    assert figures["schedpolicy_policy_decisions_total", "defaulted", "steady"] == 60
    assert figures["schedpolicy_reviews_total", "defaulted", "mutate"] == 60
    assert figures["schedpolicy_review_duration_seconds_count", "mutate"] == 60
    assert 0 <= figures["schedpolicy_cache_age_seconds", CLUSTER_POLICY] < 60
    replica.kill()


@pytest.fixture(scope="module")
def query(rig, scheduler, tmp_path_factory):
    """Asks a real Prometheus that scrapes the three processes and has the chart's alerts."""
    tmp_path = tmp_path_factory.mktemp("prometheus")
    processes = {"webhook": rig.replicas[0], "controller": rig.controllers[0], "scheduler": scheduler}
    access = {"scheme": "https", "tls_config": {"insecure_skip_verify": True}}
    access["bearer_token"] = rig.client.headers()["Authorization"].split()[1]
    jobs = [
        {"job_name": f"schedpolicy-{name}", "static_configs": [{"targets": [f"{LOOPBACK}:{process.port}"]}]} | access
        for name, process in processes.items()
    ]
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (tmp_path / "config").write_text(
        yaml.safe_dump({"global": pace, "rule_files": [str(ALERTS)], "scrape_configs": jobs})
    )
    address = f"{LOOPBACK}:{free_port()}"
    flags = [
        f"--config.file={tmp_path / 'config'}",
        f"--storage.tsdb.path={tmp_path}",
        f"--web.listen-address={address}",
    ]
    rig.plane.supervisor.start("prometheus", [programs.install("prometheus", ["prometheus"]) / "prometheus", *flags])

    def query(expression):
        with suppress(urllib3.exceptions.HTTPError, ValueError):
            answer = urllib3.request("GET", f"http://{address}/api/v1/query", fields={"query": expression})
            return answer.json()["data"]["result"]
        return []

    eventually(lambda: len(query("up == 1")) == len(processes))
    return query


def test_every_query_of_the_dashboard_has_data_and_the_queues_figures_are_right(rig, query):
    kube, namespace = rig.kube, rig.kube.add_namespace()
    resources = {"guaranteed": {"cpu": "1500m"}, "max": {"cpu": 4, "memory": "1Gi", "example.com/gpu": "2"}}
    kube.create({"kind": QUEUE, "metadata": {"name": "busy"}, "spec": {"resources": resources}})
    kube.add_node("node", room={"example.com/unlisted": "1"})
    for limits in ({"cpu": "500m", "example.com/unlisted": "1"}, {"cpu": "100"}):
        containers = [{"name": "main", "image": "pause", "resources": {"limits": limits}}]
        metadata = {"namespace": namespace, "labels": {QUEUE_LABEL: "busy"}}
        kube.create(pod(metadata=metadata, schedulerName="schedpolicy", containers=containers))
    kube.create(pod())  # a policy defaults it
    assert kube.submit(pod(metadata={"labels": {QUEUE_LABEL: "bad"}})).status == 403
    kube.add_exception(kube.add_policy(sync=False), lifted=["nodes"], expires="2999-01-01T00:00:00Z")

    def figures(gauge):
        found = query(f'schedpolicy_scheduler_queue_{gauge}{{queue="busy"}}')
        return {each["metric"]["resource"]: float(each["value"][1]) for each in found}

    eventually(lambda: figures("usage") == {"cpu": 0.5, "memory": 0, "pods": 1, "example.com/gpu": 0})
    assert figures("guaranteed") == {"cpu": 1.5}
    assert figures("max") == {"cpu": 4, "memory": 2**30, "example.com/gpu": 2}

    dashboard = json.loads((CHART / "files" / "dashboard.json").read_text())
    variables = {"queue": ".*", "resource": "cpu", "__rate_interval": "1m"}
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        expressions.append(f'{metric}{{{label}!=""}}')
    assert len(expressions) > 10

    def all_have_data():
        # The scheduler would count these only after half a minute.
        kube.client.patch(kube.url(QUEUE, "busy", "status"), {"status": {"resourceHours": {"cpu": "1.5"}}})
        assert [each for each in expressions if not query(Template(each).substitute(variables))] == []
        return True

    eventually(all_have_data, 60)


def test_prometheus_finds_every_metric_that_an_alert_reads_and_a_conflict_fires_one(rig, query):
    rig.kube.create(pod(schedulerName="schedpolicy"))  # the queue that it gets does not exist
    rig.kube.add_exception(rig.kube.add_policy(sync=False), lifted=["nodes"], expires="2999-01-01T00:00:00Z")
    # The gates' metrics exist only while gates are on, and their own tests read them.
    for name in set(re.findall(r"schedpolicy_(?!gates)\w+", ALERTS.read_text())):
        eventually(lambda name=name: query(name))
    assert query('ALERTS{alertstate="firing"}') == []
    rig.kube.add_policy({"priorityClassNames": {"default": "gone"}}, sync=False)
    eventually(lambda: "conflict" in rig.kube.submit(pod()).message)
    [alert] = eventually(lambda: query('ALERTS{alertstate="firing"}'))
    assert alert["metric"]["alertname"] == "SchedpolicyConflictDeniesPods"


def test_neither_process_has_met_an_internal_error(rig, scheduler):
    for name, process in (("controller", rig.controllers[0]), ("scheduler", scheduler)):
        assert rig.metrics(process)[f"schedpolicy_{name}_internal_errors_total",] == 0
