import random

import pytest
import yaml

from tests.policy.objects import policy

TAINT_KEYS = ["spot", "gpu", "node.kubernetes.io/not-ready", "node-role.kubernetes.io/control-plane"]


def thing(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name} | fields.pop("metadata", {})} | fields


def pod(name="web", namespace="shop", annotations=None, **spec):
    metadata = {"namespace": namespace, "annotations": annotations or {}}
    return thing("Pod", name, metadata=metadata, spec={"containers": [{"name": "c", "image": "i"}]} | spec)


def rules(ran):
    return {each["metadata"]["name"]: each["spec"]["rules"] for each in yaml.safe_load_all(ran.out)}


def test_the_rules_are_tight_and_a_shared_class_is_the_default(cli):
    spot = {"key": "spot", "value": "yes", "effect": "NoSchedule"}
    ran = cli(
        "suggest -",
        stdin=[
            pod("a", priorityClassName="normal", tolerations=[spot], nodeSelector={"pool": "a"}),
            pod("b", priorityClassName="normal", tolerations=[{"key": "gpu", "operator": "Exists"}, {"key": "gpu"}]),
            pod("c", "lab", priorityClassName="low", terminationGracePeriodSeconds=90),
            pod("d", "lab"),
            pod("e", "kube-system"),
        ],
    )
    assert (ran.code, ran.err) == (0, "Suggested 2 policies.\n")
    assert rules(ran)["suggested-shop"] == {
        "priorityClassNames": {"allowed": ["normal"], "default": "normal"},
        "schedulerNames": {"allowed": ["default-scheduler"]},
        "tolerations": {"allowed": [{"key": "gpu"}, spot]},
        "nodeSelectors": {"allowed": {"pool": ["a"]}},
        "terminationGracePeriodSeconds": {"max": 30},
        "tolerationSeconds": {"max": 300},
        "evictionBlockers": {"allowed": []},
    }
    lab = rules(ran)["suggested-lab"]
    assert (lab["priorityClassNames"], lab["terminationGracePeriodSeconds"]) == ({"allowed": ["low"]}, {"max": 90})


def test_comments_mark_what_looks_dangerous_and_stay_comments(cli):
    agent = pod("agent\nkind: Forged", tolerations=[{"operator": "Exists"}], priorityClassName="system-node-critical")
    ran = cli("suggest -", stdin=[agent])
    comments = [line for line in ran.out.splitlines() if line.startswith("# DANGEROUS: Pod shop/agent")]
    assert ["system class" in comments[0], "tolerates every taint" in comments[1]] == [True, True]
    assert "tolerations" not in rules(ran)["suggested-shop"]
    assert yaml.safe_load(ran.out)["kind"] == "SchedulingPolicy"


def test_by_a_label(cli):
    tiers = {"a": {"tier": "Web_1"}, "b": {"tier": "Web_1"}, "c": {"tier": "web-1"}, "d": {}}
    namespaces = [thing("Namespace", name, metadata={"labels": labels}) for name, labels in tiers.items()]
    ran = cli("suggest --by tier -", stdin=[*namespaces, *(pod(namespace=n, schedulerName=n) for n in tiers)])
    assert [each["schedulerNames"]["allowed"] for each in rules(ran).values()] == [["a", "b"], ["c"]]
    assert "get no policy: d" in ran.err


def test_it_allows_what_other_policies_add(cli):
    other = policy("other", {"priorityClassNames": {"default": "low"}}, namespaces=["shop"])
    ran = cli("suggest given.yaml", given=[other, pod(priorityClassName="high")])
    assert rules(ran)["suggested-shop"]["priorityClassNames"] == {"allowed": ["high", "low"]}
    assert cli("check --strict given.yaml own.yaml", own=ran.out).code == 0


def random_spec(rng):
    def toleration():
        how = rng.choice(
            [{"operator": "Exists"}, {"value": rng.choice(["", "a", "b"])}, {"operator": "Gt", "value": "3"}]
        )
        effect = rng.choice([{}, {"effect": "NoSchedule"}, {"effect": "NoExecute", "tolerationSeconds": 900}])
        return (
            {"operator": "Exists"} | effect if rng.random() < 0.05 else {"key": rng.choice(TAINT_KEYS)} | how | effect
        )

    def term():
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": [f"v{n}" for n in range(rng.choice([1, 2, 20]))]} if "In" in operator else {}
        return {"matchExpressions": [{"key": rng.choice(["pool", "zone"]), "operator": operator} | values]}

    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term(), term()]}}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term()}]}
    fields = {
        "priorityClassName": rng.choice(["low", "high", "system-node-critical"]),
        "schedulerName": rng.choice(["schedpolicy", "other"]),
        "tolerations": [toleration() for _ in range(rng.randint(1, 3))],
        "nodeSelector": {rng.choice(["pool", "arch"]): rng.choice(["", "a", "true"])},
        "affinity": {"nodeAffinity": rng.choice([required, preferred])},
        "nodeName": rng.choice(["tainted", "tainted", "gone"]),
        "terminationGracePeriodSeconds": rng.choice([0, 600, 10**12]),
        "runtimeClassName": "sandboxed",
        "annotations": {"karpenter.sh/do-not-disrupt": "true"},
    }
    return {name: value for name, value in fields.items() if rng.random() < 0.3}


def random_workload(rng, name):
    found = pod(name, rng.choice("abc"), **random_spec(rng))
    metadata, kind = found["metadata"], rng.choice(["Pod", "stored", "Deployment", "DaemonSet", "Job", "budget"])
    if kind in ("Pod", "stored"):
        return found | ({"status": {"phase": "Running"}} if kind == "stored" else {})
    if kind == "budget":
        return thing("PodDisruptionBudget", name, "policy/v1", metadata=metadata, spec={"maxUnavailable": 0})
    template = {"metadata": {"annotations": metadata.pop("annotations")}, "spec": found["spec"]}
    return thing(kind, name, "batch/v1" if kind == "Job" else "apps/v1", metadata=metadata, spec={"template": template})


@pytest.mark.parametrize("seed", range(20))
def test_the_output_passes_check_and_denies_nothing_that_it_was_made_from(cli, seed):
    rng = random.Random(seed)
    added = {"nodeSelector": {"sandbox": "yes"}, "tolerations": [{"key": "sandbox", "operator": "Exists"}]}
    cluster = [
        *(
            thing("Namespace", name, metadata={"labels": {"tier": tier}})
            for name, tier in zip("abc", "xxZ", strict=True)
        ),
        thing("PriorityClass", "low", "scheduling.k8s.io/v1", value=1, globalDefault=seed % 3 == 0),
        thing("PriorityClass", "high", "scheduling.k8s.io/v1", value=9),
        thing("RuntimeClass", "sandboxed", "node.k8s.io/v1", scheduling=added),
        thing("Node", "tainted", spec={"taints": [{"key": "pci", "value": "yes", "effect": "NoSchedule"}]}),
    ]
    workloads = [random_workload(rng, f"w{n}") for n in range(rng.randint(2, 10))]
    ran = cli(f"suggest cluster.yaml work.yaml {'--by tier' * (seed % 2)}", cluster=cluster, work=workloads)
    assert ran.code == 0, ran.err
    checked = cli(
        "check --strict cluster.yaml own.yaml", own=ran.out.replace("enforcement: warn", "enforcement: enforce")
    )
    assert checked.code == 0, checked.out
    judged = cli("eval -p cluster.yaml -p own.yaml work.yaml")
    assert (judged.code, "replacement would be denied" in judged.out) == (0, False), judged.out
