"""The engine's plain twin: the same rules straight from JSON, node by node and pod by pod, with no index or cache."""

from collections import Counter

from schedpolicy.api.quantity import milli
from schedpolicy.api.selectors import NodeTerm, Selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def request(pod):
    """In thousandths. Only containers count: the effective request has tables of its own."""
    total = Counter(pods=1000)
    for container in pod["spec"]["containers"]:
        total.update({name: milli(amount) for name, amount in container["resources"]["requests"].items()})
    return total


def occupies(pod):
    return bool(pod["spec"].get("nodeName")) and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def labels(obj):
    return obj["metadata"].get("labels", {})


def required(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED)


def tolerates(pod, taint):
    return any(
        each.get("effect", "") in ("", taint["effect"])
        and each.get("key", "") in ("", taint["key"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in pod["spec"].get("tolerations", ())
    )


def tolerates_node(pod, node):
    return all(tolerates(pod, taint) for taint in node["spec"]["taints"] if taint["effect"] != "PreferNoSchedule")


def selects_node(pod, node):
    terms = required(pod, "nodeAffinity")
    return pod["spec"].get("nodeSelector", {}).items() <= labels(node).items() and (
        terms is None
        or any(
            NodeTerm.parse(each).matches(node["metadata"]["name"], labels(node)) for each in terms["nodeSelectorTerms"]
        )
    )


def ports_clash(pod, other):
    def ports(each):
        listed = (port for container in each["spec"]["containers"] for port in container.get("ports", ()))
        return [(port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", "0.0.0.0")) for port in listed]

    return any(a[:2] == b[:2] and (a[2] == b[2] or "0.0.0.0" in (a[2], b[2])) for a in ports(pod) for b in ports(other))


class Naive:
    def __init__(self, nodes, pods, namespaces=()):
        self.nodes = {node["metadata"]["name"]: node for node in nodes}
        self.pods = [pod for pod in pods if occupies(pod) and pod["spec"]["nodeName"] in self.nodes]
        self.namespaces = {each["metadata"]["name"]: labels(each) for each in namespaces}

    def feasible_nodes(self, pod):
        """Like kube-scheduler, it first counts over all pods, and then judges each node."""
        on_node = {name: [] for name in self.nodes}
        for other in self.pods:
            on_node[other["spec"]["nodeName"]].append(other)
        barred, company, spreads = self._barred(pod), self._company(pod), self._spreads(pod)
        return [
            name
            for name, node in self.nodes.items()
            if (not node["spec"]["unschedulable"] or tolerates(pod, CORDON))
            and tolerates_node(pod, node)
            and selects_node(pod, node)
            and self._has_room(pod, node, on_node[name])
            and not any(ports_clash(pod, other) for other in on_node[name])
            and barred.isdisjoint(labels(node).items())
            and all(labels(node).get(key) in values for key, values in company + spreads)
        ]

    @staticmethod
    def _has_room(pod, node, others):
        used = sum(map(request, others), Counter())
        allocatable = node["status"]["allocatable"]
        return all(
            used[name] + amount <= milli(allocatable.get(name, 0)) for name, amount in request(pod).items() if amount
        )

    def _matches(self, term, owner, other):
        namespace, by_labels = other["metadata"]["namespace"], term.get("namespaceSelector")
        listed = term.get("namespaces") or ([owner["metadata"]["namespace"]] if by_labels is None else [])
        inside = namespace in listed or (
            by_labels is not None and Selector.parse(by_labels).matches(self.namespaces.get(namespace, {}))
        )
        return inside and "labelSelector" in term and Selector.parse(term["labelSelector"]).matches(labels(other))

    def _domain(self, pod, key):
        return labels(self.nodes[pod["spec"]["nodeName"]]).get(key)

    def _barred(self, pod):
        return {
            (term["topologyKey"], self._domain(other, term["topologyKey"]))
            for other in self.pods
            for owner, target in ((pod, other), (other, pod))
            for term in required(owner, "podAntiAffinity") or ()
            if self._matches(term, owner, target)
        }

    def _company(self, pod):
        terms = required(pod, "podAffinity") or ()
        if not terms:
            return []
        company = [other for other in self.pods if all(self._matches(term, pod, other) for term in terms)]
        keys = [term["topologyKey"] for term in terms]
        found = [(key, {self._domain(other, key) for other in company} - {None}) for key in keys]
        if not any(values for _, values in found) and all(self._matches(term, pod, pod) for term in terms):
            return [(key, {labels(node).get(key) for node in self.nodes.values()} - {None}) for key in keys]
        return found

    def _spreads(self, pod):
        listed = pod["spec"].get("topologySpreadConstraints", ())
        hard = [each for each in listed if each["whenUnsatisfiable"] == "DoNotSchedule"]
        allowed = []
        for each in hard:
            key, selector = each["topologyKey"], Selector.parse(each["labelSelector"])
            eligible = {
                name: labels(node)[key]
                for name, node in self.nodes.items()
                if all(other["topologyKey"] in labels(node) for other in hard)
                and (each.get("nodeAffinityPolicy") == "Ignore" or selects_node(pod, node))
                and (each.get("nodeTaintsPolicy") != "Honor" or tolerates_node(pod, node))
            }
            counts = dict.fromkeys(eligible.values(), 0)
            for other in self.pods:
                counted = other["spec"]["nodeName"] in eligible and "deletionTimestamp" not in other["metadata"]
                if counted and selector.requirements and self._matches(each, pod, other):
                    counts[eligible[other["spec"]["nodeName"]]] += 1
            fewest = min(counts.values()) if len(counts) >= each.get("minDomains", 1) else 0
            own = selector.matches(labels(pod))
            allowed.append((key, {value for value, count in counts.items() if count + own - fewest <= each["maxSkew"]}))
        return allowed
