"""What `audit` and the controller say that policies would break, and what a team can find out by itself."""

import json

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY
from schedpolicy.kube.paths import path
from tests.cluster import policy_reports
from tests.cluster.harness import eventually, pod, unique
from tests.cluster.test_warnings import deployable, pool
from tests.policy.objects import policy


def risks(report):
    return {f"{each['kind']}/{each['name']}": each["riskDetails"] for each in report["findings"] if each["risks"]}


def sized(cpu):
    return [{"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}}]


def add_claim(kube, name, zone):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = storage | {"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    kube.create({"kind": "PersistentVolume", "metadata": {"name": (own := unique("volume"))}, "spec": volume})
    claim = storage | {"volumeName": own, "resources": {"requests": {"storage": "1Gi"}}}
    kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim})
    eventually(lambda: kube.get("PersistentVolumeClaim", name)["status"]["phase"] == "Bound")


def test_a_pod_that_would_fit_no_node_and_a_stranded_daemon_set(kube, run):
    old, small, tainted = map(unique, ("old", "small", "tainted"))
    kube.add_node(old, {"pool": old, "zone": "a"}, {"cpu": "8"})
    kube.add_node(small, {"pool": small, "zone": "b"}, {"cpu": "2"})
    kube.add_node(tainted, {"pool": tainted}, taints=[{"key": "dedicated", "effect": "NoSchedule"}])
    add_claim(kube, "data", "a")
    kube.create(pod("plain"))
    kube.create(pod("large", containers=sized("4")))
    kube.create(pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    kube.create(pod("hopeless", containers=sized("100000")))
    kube.create(deployable(kube, "DaemonSet"))

    def confined_to(name, *flags):
        proposal = policy(unique("pool"), pool(name), namespaces=[kube.namespace])
        return run("audit", "--with", proposal, *flags, code=1)

    found = risks(confined_to(small, "-o", "json"))
    assert {name: [*each] for name, each in found.items()} == {
        "DaemonSet/web": ["stranded"],
        "Pod/db": ["no-node"],
        "Pod/large": ["no-node"],
    }
    assert f"({old})" in found["DaemonSet/web"]["stranded"]
    assert "can reach the volume of its claim data; an autoscaler may add one" in found["Pod/db"]["no-node"]
    assert "is large enough" in found["Pod/large"]["no-node"]
    assert "taints" in risks(confined_to(tainted, "-o", "json"))["Pod/plain"]["no-node"]
    text = confined_to("genral")
    assert text.startswith("no-node: Pod ")
    assert "no node with pool=genral exists" in text
    assert "0 workloads would be denied and 5 changed; risks: 4 no-node, 1 stranded." in text


def test_a_workload_that_a_policy_leaves_with_no_node_stays_listed(kube, run):
    kube.add_node(unique("node"), {"pool": "general"})
    name = kube.add_policy(pool("genral"))["metadata"]["name"]
    other = kube.add_policy({"priority": {"max": 5}})["metadata"]["name"]
    kube.create(pod("web"))
    assert [*risks(run("audit", "-o", "json", code=1))] == ["Pod/web"]
    eventually(lambda: kube.client.patch(kube.url(CLUSTER_POLICY, name), {"spec": {"precedence": 1}}))
    eventually(lambda: kube.get(CLUSTER_POLICY, name).get("status", {}).get("violations") == 1)
    events = eventually(
        lambda: [e for e in kube.events("WorkloadsAtRisk", "default") if e["involvedObject"]["name"] == name]
    )
    assert (events[0]["type"], events[0]["message"].startswith(f"no-node: Pod {kube.namespace}/web")) == (
        "Warning",
        True,
    )
    run("audit", "--policy", name, code=1)
    run("audit", "--policy", other)
    assert f"did you mean {name}?" in run("audit", "--policy", f"{name}x", code=2)


def test_a_relabelled_node_is_a_breach_and_an_unbound_namespace_is_named(kube, run):
    kube.add_node(node := unique("node"), {"pool": node})
    assert f"No policy binds 1 namespace: {kube.namespace}." in run("audit")
    name = kube.add_policy(pool(node) | {"schedulerNames": {"default": "schedpolicy"}})["metadata"]["name"]
    kube.create(pod("web"))
    eventually(lambda: "nodeName" in kube.get("Pod", "web")["spec"])
    assert run("audit", "-o", "json")["unbound"] == []
    marker = kube.add_policy({"priority": {"min": 1}}, enforcement="audit", sync=False)["metadata"]["name"]
    eventually(lambda: kube.get(CLUSTER_POLICY, marker).get("status", {}).get("violations") == 1)
    kube.client.patch(kube.url("Node", node), {"metadata": {"labels": {"pool": "other"}}})
    assert "runs on a node that the rule excludes" in run("audit", code=1)
    assert "runs on a node that the rule excludes" in run("explain", "pod", "web")
    eventually(lambda: kube.get(CLUSTER_POLICY, name).get("status", {}).get("violations") == 1)


def test_outranking_and_the_order_of_restarts(kube, run):
    high, quiet, low, node = map(unique, ("high", "quiet", "low", "node"))
    kube.add_classes({high: 100, low: 10})
    kube.create({"kind": "PriorityClass", "metadata": {"name": quiet}, "value": 100, "preemptionPolicy": "Never"})
    kube.add_node(node)
    for name, tier in (("api", "prod"), ("db", "prod"), ("trial", "dev")):
        deployment = deployable(kube, "Deployment", nodeName=node)
        labels = {"app": name, "tier": tier}
        deployment["spec"]["template"]["metadata"] = {"labels": labels}
        deployment["spec"]["selector"] = {"matchLabels": labels}
        kube.create(deployment | {"metadata": {"name": name}})
    eventually(lambda: len(kube.list("Pod")) == 3)

    def default(tier, name, **more):
        scope = {"namespaces": [kube.namespace], "podSelector": {"matchLabels": {"tier": tier}}}
        return policy(f"{kube.namespace}-{tier}", {"priorityClassNames": {"default": name}}, **scope, **more)

    def outranking(*policies):
        return {
            name: each["outranks"]
            for name, each in risks(run("audit", "--with", *policies, "-o", "json", code=1)).items()
        }

    assert outranking(default("dev", low)) == {}
    found = outranking(default("prod", high), default("dev", low))
    assert found.keys() == {"Deployment/api", "Deployment/db", "Deployment/trial"}
    assert f"Deployment {kube.namespace}/db (0, then 100); give its class preemptionPolicy" in found["Deployment/api"]
    assert "first enforce the higher priorities" in found["Deployment/trial"]
    assert [*outranking(default("prod", quiet, enforcement="warn"), default("dev", low))] == ["Deployment/trial"]

    assert "0 workloads lack today's defaults" in run("audit", "--outdated")
    for each in (default("prod", quiet), default("dev", low)):
        kube.create(each)
    restarts = run("audit", "--outdated", "-o", "json", code=1)["restarts"]
    command = f"kubectl -n {kube.namespace} rollout restart deployment/"
    assert [(each["priority"], each["command"]) for each in restarts] == [
        (100, f"{command}api"),
        (100, f"{command}db"),
        (10, f"{command}trial"),
    ]


def test_a_team_checks_and_evaluates_with_rights_in_one_namespace(kube, run):
    mine, secret = unique("mine"), unique("secret")
    kube.add_classes({mine: 1, secret: 2})
    admin = kube.add_policy(pool("a") | {"priorityClassNames": {"allowed": [mine, "absent"]}})["metadata"]["name"]
    kube.kubectl("create", "rolebinding", "view", "--clusterrole=view", "--group=team")
    eventually(lambda: kube.get("SchedulingSummary", "schedpolicy")["spec"]["policies"])
    team = ("--as", "jo", "--as-group=team")

    def own(rules):
        metadata = {"name": "own", "namespace": kube.namespace}
        return policy("own", rules) | {"kind": TEAM_POLICY, "metadata": metadata, "spec": {"rules": rules}}

    for who in ((), team):
        clash = run(*who, "check", own(pool("b")), "-o", "json", code=1, scope=())
        assert [
            (each["code"], admin in each["message"]) for each in clash["findings"] if each["code"] != "no-node"
        ] == [("conflict", True)]
        run(*who, "check", "--strict", own({"priorityClassNames": {"denied": [secret]}}))
        assert "unknown-class" in json.dumps(
            run(*who, "check", own({"priorityClassNames": {"allowed": ["absent"]}}), "-o", "json")
        )
        assert "pool In [a]" in run(*who, "eval", pod("web", priorityClassName=mine))
        assert "rule priorityClassNames" in run(*who, "eval", pod("web", priorityClassName=secret), code=1)
        assert "no PriorityClass with the name" in run(*who, "eval", pod("web", priorityClassName="absent"), code=1)
    assert 'User "jo" cannot' in run("--as=jo", "audit", code=2)


def safety(kube, found):
    status = kube.get(found["kind"], found["metadata"]["name"]).get("status", {})
    condition = next((each for each in status.get("conditions", ()) if each["type"] == "SafeToEnforce"), {})
    return condition.get("status"), condition.get("message", "")


def test_a_policy_is_safe_to_enforce_only_if_nothing_would_break(kube):
    high, low, node, other = *map(unique, ("high", "low", "node")), kube.add_namespace()
    kube.add_classes({high: 100, low: 10})
    kube.add_node(node, {"pool": node})
    kube.create(pod("trial"))
    kube.create(pod("api", {"namespace": other}, nodeName=node))

    def trial(rules, **spec):
        return kube.add_policy(rules, enforcement="warn", sync=False, **spec)

    production = trial({"priorityClassNames": {"default": high}}, namespaces=[other])
    own = trial({"priorityClassNames": {"default": low}}, team=True)
    # The team's default would satisfy it, but it may be enforced first.
    needy = trial({"priorityClassNames": {"required": [low]}})
    wanted = [(production, "True", ""), (own, "False", "outranks: "), (needy, "False", "denied: ")]
    for found, status, start in wanted:
        eventually(lambda found=found, status=status: safety(kube, found)[0] == status)
        assert safety(kube, found)[1].startswith(start)
    assert other not in safety(kube, own)[1]
    kube.client.delete(kube.url(CLUSTER_POLICY, production["metadata"]["name"]))
    eventually(lambda: safety(kube, own)[0] == "True")

    absent = trial(pool(new := unique("pool")))
    eventually(lambda: safety(kube, absent)[1].startswith("no-node: "))
    kube.add_node(new, {"pool": new})
    eventually(lambda: safety(kube, absent)[0] == "True")


def test_budgets_that_allow_no_eviction_are_in_the_audit_and_in_open_reports(kube, run):
    kube.create(policy_reports.OPEN_REPORTS)
    deployment = deployable(kube, "Deployment")
    kube.create(deployment | {"spec": deployment["spec"] | {"replicas": 2}})
    sizes = {"all": {"minAvailable": 2}, "most": {"minAvailable": "60%"}, "half": {"minAvailable": 1}}
    for name, size in (sizes | {"shut": {"maxUnavailable": 0}}).items():
        spec = size | {"selector": deployment["spec"]["selector"]}
        kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
    reports = path("Report", kube.namespace, api_version="openreports.io/v1alpha1")
    eventually(lambda: kube.client.get(reports))
    drainable = policy(unique("drainable"), {"evictionBlockers": {"allowed": []}}, namespaces=[kube.namespace])
    wanted = {"all": "admitted", "most": "admitted", "shut": "denied"}
    assert {
        f["name"]: f["nextPod"] for f in run("audit", "--with", drainable, "-o", "json", code=1)["findings"]
    } == wanted
    assert run("suggest", "-o", "json")["items"][0]["spec"]["rules"]["evictionBlockers"]["allowed"] == [
        "PodDisruptionBudget"
    ]
    kube.create(drainable)
    assert "spec.minAvailable is 2, and its workload has only 2" in run("audit", code=1)
    report = eventually(lambda: kube.client.get(f"{reports}/schedpolicy"))
    assert [each["resources"][0]["name"] for each in report["results"]] == [*wanted]


def test_a_denied_update_of_a_gated_pod_shows(kube, run):
    kube.add_policy({"tolerations": {"allowed": []}})
    stored = kube.create(pod("gated", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]))
    run("audit")
    lifted = {"schedulingGates": None, "tolerations": [*stored["spec"]["tolerations"], {"key": "spot"}]}
    assert not kube.send("PATCH", kube.url("Pod", "gated"), {"spec": lifted}).ok
    eventually(lambda: kube.events("UpdateDenied"))
    assert "a pod stays gated, as its update was denied" in run("audit", code=1)
    assert "It stays gated while this update is denied" in run("explain", "pod/gated")


def test_explain_takes_any_kind_of_workload(kube, run):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": "Trial", "plural": "trials", "shortNames": ["tr"]}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    definition = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions}
    kube.create({"kind": "CustomResourceDefinition", "metadata": {"name": "trials.example.com"}, "spec": definition})
    trial = {"apiVersion": "example.com/v1", "kind": "Trial", "metadata": {"name": "own"}}
    stored = eventually(lambda: kube.client.create(path("Trial", kube.namespace, api_version="example.com/v1"), trial))
    owner = {"apiVersion": "example.com/v1", "kind": "Trial", "name": "own", "uid": stored["metadata"]["uid"]}
    kube.create(
        deployable(kube, "Job") | {"metadata": {"name": "run", "ownerReferences": [owner | {"controller": True}]}}
    )
    for kind in ("Deployment", "CronJob"):
        kube.create(deployable(kube, kind))
    eventually(lambda: len(kube.list("Pod")) == 2)
    for words in (
        "tr/own",
        "trials.example.com own",
        "workload Trial/own",
        "job/run",
        "deployment.apps/web",
        "deploy web",
    ):
        eventually(lambda words=words: run("explain", *words.split(), "-o", "json")["pods"] == {"pending": 1})
    assert "Its pods: none." in run("explain", "cj", "web")
    assert "no kind of workload" in run("explain", "nonsense/web", code=2)
    kube.add_policy({"priority": {"min": 1}})
    kube.create(deployable(kube, "ReplicaSet") | {"metadata": {"name": "denied"}})
    eventually(lambda: "the pod breaks scheduling policy" in run("explain", "rs/denied"))
