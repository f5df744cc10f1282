"""Runs the recipe docs/sharing-gpus.md, and then asks `explain` about the cluster that it leaves."""

import json
import os
import re
import subprocess

import pytest
import yaml

from schedpolicy.api.names import QUEUE_LABEL
from schedpolicy.api.times import parse_timestamp
from schedpolicy.cli.main import main
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.processes import environment
from tests.cluster.harness import VERSION, Cluster, eventually, pod, unique
from tests.cluster.test_adopting import DOCS, steps

PAGE, FILES = (DOCS / "sharing-gpus.md").read_text(), DOCS / "sharing-gpus"


def timeless(output):
    output = re.sub(r"\d{4}-[\d-]+T[\d:]+Z \(in \w+\)", "TIME", output)
    output = re.sub(r"as of \d{4}-[\d-]+T[\d:]+Z", "as of TIME", output)
    return re.sub(r"\bsweep-[a-z0-9]{5}\b", "POD", output)


def gpu_container(name, **limits):
    return {"name": name, "image": "pause", "resources": {"limits": {"nvidia.com/gpu": "1", **limits}}}


def sweep(name, namespace):
    job = yaml.safe_load((FILES / "sweep.yaml").read_text())
    job["spec"] |= {"parallelism": 1, "completions": 1}
    return job | {"metadata": {"name": name, "namespace": namespace}}


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    """The cluster after the page's commands, each of which has printed what the page shows."""
    home = tmp_path_factory.mktemp("recipe")
    with cluster.sandbox(home / "box", VERSION, nodes=0, empty=True) as release:
        env = environment(KUBECONFIG=release.plane.kubeconfig, HOME=home, PATH=f"{home}/box/bin:{os.environ['PATH']}")
        view = Cluster(release.plane)

        def prints(command, shown):
            ran = subprocess.run(["sh", "-c", f"exec 2>&1; {command}"], cwd=FILES, env=env, stdout=subprocess.PIPE)
            pattern = ".*".join(map(re.escape, timeless(shown).split("...")))
            assert re.fullmatch(pattern, timeless(ran.stdout.decode()), re.DOTALL), (command, ran.stdout)
            assert ran.returncode == 0, (command, ran.stdout)
            return True

        for command, shown in steps(PAGE):
            eventually(lambda command=command, shown=shown: prints(command, shown), 60 * (" explain " in command))
            if "policy.yaml" in command:
                view.sync()
        yield view


@pytest.fixture
def explain(kube, capsys):
    def run(words, kubeconfig=kube.plane.kubeconfig, code=0):
        returned, (out, err) = main([f"--kubeconfig={kubeconfig}", "explain", *words.split()]), capsys.readouterr()
        assert returned == code, err
        return json.loads(out) if "json" in words else out + err

    return run


def user_who_may(kube, in_nlp, everywhere):
    name = unique("user")
    commands = [
        f"-n nlp create serviceaccount {name}",
        f"-n nlp create role {name} --verb=get,list --resource={in_nlp}",
        f"-n nlp create rolebinding {name} --role={name} --serviceaccount=nlp:{name}",
        f"create clusterrole {name} --verb=list --resource={everywhere}",
        f"create clusterrolebinding {name} --clusterrole={name} --serviceaccount=nlp:{name}",
    ]
    for command in commands:
        kube.plane.call("kubectl", *command.split())
    return kube.plane.write_kubeconfig(name, kube.plane.token("nlp", name), "nlp")


def test_the_page_shows_its_files():
    shown = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert shown == [(FILES / f"{name}.yaml").read_text() for name in ("queues", "policy", "sweep")]


def test_the_preempted_job_has_not_failed(kube):
    status = kube.get("Job", "sweep", "nlp")["status"]
    assert (status["active"], status.get("failed"), status.get("conditions")) == (4, None, None)
    assert eventually(
        lambda: {each["involvedObject"]["kind"] for each in kube.events("Preempted", "nlp")} == {"Pod", "Job"}
    )


def test_the_forecast_is_the_deadline_of_the_pods_in_the_way(kube, explain):
    ends = [parse_timestamp(each["status"]["startTime"]) + 7200 + 30 for each in kube.list("Pod", "vision")]
    forecast = explain("job job.batch/sweep -n nlp -o json")["forecast"]
    assert parse_timestamp(forecast["expectedStart"]) == max(ends)
    assert forecast["notes"] == []


def test_each_pod_is_covered_or_borrowing(kube, explain):
    names = [each["metadata"]["name"] for each in kube.list("Pod", "nlp", fieldSelector="status.phase=Running")]
    told = [re.search("It is (covered by the guarantee of nlp|borrowing)", explain(f"pod {n} -n nlp")) for n in names]
    assert sorted(match[1] for match in told) == ["borrowing", "borrowing", "covered by the guarantee of nlp"]


def test_a_team_with_view_sees_its_own_queue_and_nothing_of_the_others(kube, explain):
    facts = eventually(lambda: (found := explain("queues -n nlp --as ada -o json"))["forecast"] and found)
    [queue], [row] = facts["queues"], facts["forecast"]["waiting"]
    assert (queue["name"], queue["borrowed"], facts["devices"]) == ("nlp", {"nvidia.com/gpu": "8"}, None)
    assert (row["workload"], row["place"], row["inLine"]) == ("Job/sweep", 1, 1)
    assert row["expectedStart"] == explain("job sweep -n nlp -o json")["forecast"]["expectedStart"]
    assert not re.search(
        "vision|speech|train", json.dumps(kube.get("SchedulingSummary", "schedpolicy", "nlp")["status"])
    )
    assert "Job/sweep" in explain("queues -n nlp --as ada")


@pytest.mark.parametrize(
    ("namespace", "metadata", "spec", "words"),
    [
        ("nlp", {}, {"priorityClassName": "system-node-critical"}, "rule priorityClassNames"),
        ("nlp", {}, {"activeDeadlineSeconds": 10**6}, "rule activeDeadlineSeconds"),
        ("nlp", {}, {"terminationGracePeriodSeconds": 10**6}, "rule terminationGracePeriodSeconds"),
        ("nlp", {}, {"schedulerName": "other"}, "rule schedulerNames"),
        ("nlp", {"labels": {QUEUE_LABEL: "vision"}}, {}, "rule queues"),
        ("nlp", {}, {"initContainers": [gpu_container("init", cpu="60")]}, "8 CPUs and 64Gi"),
        ("default", {}, {"nodeSelector": {"pool": "gpu"}}, "rule nodes"),
        ("default", {"labels": {QUEUE_LABEL: "vision"}}, {}, "rule queues"),
    ],
)
def test_a_greedy_pod_is_denied(kube, namespace, metadata, spec, words):
    def submit(metadata, spec):
        containers = [gpu_container("main", cpu="8", memory="64Gi")]
        return kube.submit(
            pod(metadata=metadata | {"namespace": namespace}, containers=containers, **spec), dry_run=True
        )

    assert submit({}, {}).ok
    assert words in submit(metadata, spec).message


def test_a_head_and_a_launcher_start_with_their_workers_or_not_at_all(capsys, tmp_path):
    def bound(operators):
        (tmp_path / "operators.yaml").write_text(operators)
        files = [*(FILES / f"{name}.yaml" for name in ("cluster", "policy", "queues")), tmp_path / "operators.yaml"]
        main(["simulate", "-o", "json", *map(str, files)])
        steps = json.loads(capsys.readouterr().out)["steps"]
        return {step["pod"].partition("/")[2]: step["node"] for step in steps if step["decision"] == "bind"}

    text = (FILES / "operators.yaml").read_text()
    places = bound(text)
    assert (len(places), places["tune-head-0"], places["allreduce-launcher-0"]) == (6, "cpu-1", "cpu-1")
    assert bound(re.sub(r"nvidia.com/gpu: \d", "nvidia.com/gpu: 9", text)) == {}


def test_someone_who_may_read_less_is_told_less(kube, explain):
    reserved = {"for": "gang vision/secret", "expectedStart": "2030-01-01T00:00:00Z", "nodes": ["secret-node"]}
    member = user_who_may(kube, "pods,jobs", "schedulingqueues")

    def is_discreet():
        kube.client.patch(path("SchedulingQueue", None, "gpus", "status"), {"status": {"reservation": reserved}})
        assert "room for gang vision/secret, which should start by 2030" in explain("queues")
        for words in ("queues", "job sweep"):
            text = explain(words, member)
            assert "room for a gang that you may not list" in text
            assert words == "job sweep" or "the right to list pods in all namespaces" in text
            assert not re.search("secret|train", text + str(explain(f"{words} -o json", member)))
        return True

    eventually(is_discreet)
    assert "You may not list its pods" in explain("job sweep", user_who_may(kube, "jobs", "namespaces"))
    without_jobs = user_who_may(kube, "jobs", "pods,nodes,schedulingqueues")
    assert explain("job sweep -o json", without_jobs)["forecast"] == {"available": False}
    forecast = explain("job sweep -o json", user_who_may(kube, "jobs", "pods,jobs,nodes,schedulingqueues"))["forecast"]
    assert forecast["outlook"] == "known"
    assert ["scheduler's flags" in forecast["notes"][0], "poddisruptionbudgets" in forecast["notes"][1]] == [True] * 2


def test_what_is_ahead_of_a_deployment_and_why_a_job_has_no_pods(kube, explain):
    template = sweep("", "")["spec"]["template"]["spec"] | {"restartPolicy": "Always"}
    spec = {"selector": {"matchLabels": {"app": "chat"}}, "template": {"metadata": {"labels": {"app": "chat"}}}}
    spec["template"]["spec"] = template
    kube.create({"kind": "Deployment", "metadata": {"name": "chat", "namespace": "nlp"}, "spec": spec})
    ahead = eventually(lambda: explain("deployment chat -n nlp -o json")["forecast"])["ahead"]
    assert ahead == [{"namespace": "nlp", "workload": "Job/sweep", "queue": "nlp", "pods": 1}]
    kube.client.delete(path("Deployment", "nlp", "chat"))
    denied = sweep("denied", "nlp")
    denied["spec"]["template"]["spec"]["nodeName"] = "gpu-1"
    kube.create(denied)
    eventually(lambda: "rule nodeNames" in explain("job denied -n nlp"))
    assert "there is no Job absent in the namespace nlp" in explain("job absent -n nlp", code=2)


def test_without_the_pod_failure_policy_a_preempted_job_fails(kube):
    kube.client.delete(path("Job", "nlp", "sweep"), {"propagationPolicy": "Background"})
    fragile = sweep("fragile", "nlp")
    fragile["spec"] |= {"parallelism": 3, "completions": 3, "podFailurePolicy": None}
    kube.create(fragile)
    eventually(lambda: kube.get("Job", "fragile", "nlp")["status"].get("ready") == 3)
    kube.create(sweep("owner", "speech"))
    conditions = eventually(lambda: kube.get("Job", "fragile", "nlp")["status"].get("conditions"))
    assert conditions[0]["reason"] == "BackoffLimitExceeded"
