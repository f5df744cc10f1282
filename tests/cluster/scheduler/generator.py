"""Random nodes, volumes and pods, drawn from so few values that their constraints often meet."""

from schedpolicy.kube.paths import path
from tests.cluster.harness import MINOR, eventually, pod, unique

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODES = [f"node-{index}" for index in range(10)]
NODE_LABELS = {ZONE: ["a", "b", "c"], "rack": ["1", "2", "3", "x"], "disk": ["ssd", ""]}
POD_LABELS = {"app": ["web", "db", "cache", "batch"], "release": ["old", "new"]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DRIVER = "disks.example.com"


class Generator:
    def __init__(self, random, stage):
        self.random, self.stage, self.pick = random, stage, random.choice
        self.namespaces = [stage.add_namespace({"team": team}) for team in ("red", "red", "blue")]
        self.claims = []  # all in the first namespace

    def maybe(self, chance):
        return self.random.random() < chance

    def some(self, make, most=2):
        return [make() for _ in range(self.random.randint(1, most))]

    def fields(self, **makers):
        """Each is a chance and a function."""
        return {name: make() for name, (chance, make) in makers.items() if self.maybe(chance)}

    def labels(self, values, chance):
        return {key: self.pick(choices) for key, choices in values.items() if self.maybe(chance)}

    def add_cluster(self):
        for name in NODES:
            self.add_node(name)
        self.add_storage()
        for index in range(25):
            self.add_running_pod(f"running-{index}")

    def add_node(self, name):
        room = {"cpu": self.pick(["2", "3500m", "8", "8"]), "memory": self.pick(["2G", "2Gi", "8Gi"])}
        room |= {"pods": self.pick(["3", "110", "110", "110"])} | self.labels({"example.com/gpu": "0124"}, 0.6)
        taint = {"key": self.pick(["team", "spot"]), "value": self.pick(["a", "b", ""]), "effect": self.pick(EFFECTS)}
        self.stage.add_node(name, self.labels(NODE_LABELS, 0.85), room, [taint] if self.maybe(0.3) else None)
        if self.maybe(0.1):
            self.stage.client.patch(path("Node", None, name), {"spec": {"unschedulable": True}})
        if self.maybe(0.7):
            driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": self.pick([1, 2])}}
            self.stage.create({"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}})

    def add_storage(self):
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.random.sample("abc", 2)}]}]
        for name, provisioner in (("static", "kubernetes.io/no-provisioner"), ("dynamic", DRIVER)):
            fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
            fields |= {"allowedTopologies": zones} if name == "dynamic" else {}
            self.stage.create({"kind": "StorageClass", "metadata": {"name": name}, **fields})
        modes = self.random.choices(["ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"], k=8)
        volumes = {self.add_volume("", mode, "1Gi"): mode for mode in modes}
        for _ in range(4):
            self.add_volume("static", "ReadWriteOnce", self.pick(["1Gi", "2Gi"]))
        # The controller looks again only after 15 s at a claim that it saw before its volume.
        eventually(lambda: self.phases("PersistentVolume").count("Available") == 12)
        for volume, mode in volumes.items():
            self.add_claim("", mode, "1Gi", volumeName=volume)
        for _ in range(4):
            self.add_claim(self.pick(["static", "dynamic"]), "ReadWriteOnce", self.pick(["1Gi", "2Gi"]))
        eventually(lambda: self.phases("PersistentVolumeClaim").count("Bound") == 8)

    def phases(self, kind):
        return [found["status"]["phase"] for found in self.stage.list(kind, self.namespaces[0])]

    def add_volume(self, storage_class, mode, size):
        name = unique("volume")
        spec = {"storageClassName": storage_class, "accessModes": [mode], "capacity": {"storage": size}}
        spec |= {"csi": {"driver": DRIVER, "volumeHandle": name}}
        term = {"matchExpressions": [self.expression(NODE_LABELS)]}
        spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}} if self.maybe(0.6) else {}
        metadata = {"name": name, "labels": self.labels({ZONE: ["a", "b__c"]}, 0.2)}
        self.stage.create({"kind": "PersistentVolume", "metadata": metadata, "spec": spec})
        return name

    def add_claim(self, storage_class, mode, size, **more):
        self.claims.append(f"claim-{len(self.claims)}")
        spec = {"storageClassName": storage_class, "accessModes": [mode], "resources": {"requests": {"storage": size}}}
        metadata = {"name": self.claims[-1], "namespace": self.namespaces[0]}
        self.stage.create({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec | more})

    def add_running_pod(self, name):
        manifest = self.pod(name)
        manifest["spec"] |= {"nodeName": self.pick(NODES), "terminationGracePeriodSeconds": 3600}
        self.stage.create(manifest)
        url = path("Pod", manifest["metadata"]["namespace"], name)
        if self.maybe(0.1):
            self.stage.client.patch(f"{url}/status", {"status": {"phase": self.pick(["Succeeded", "Failed"])}})
        elif self.maybe(0.15):
            self.stage.client.delete(url)

    def pod(self, name):
        namespace = self.pick([self.namespaces[0], *self.namespaces])
        affinity = self.fields(
            nodeAffinity=(0.2, lambda: {REQUIRED: {"nodeSelectorTerms": self.some(self.node_term)}}),
            podAffinity=(0.2, lambda: {REQUIRED: self.some(self.pod_term)}),
            podAntiAffinity=(0.2, lambda: {REQUIRED: self.some(self.pod_term)}),
        )
        spec = self.fields(
            initContainers=(0.25, lambda: [self.init_container(index) for index in range(self.random.randint(1, 3))]),
            nodeSelector=(0.15, lambda: self.labels(NODE_LABELS, 0.4)),
            tolerations=(0.5, lambda: self.some(self.toleration)),
            topologySpreadConstraints=(0.35, self.spread),
            volumes=(0.4 * (namespace == self.namespaces[0]), self.volumes),
            resources=(0.08, lambda: {"requests": {"cpu": self.pick(["5", "6"])}}),
        )
        metadata = {"namespace": namespace, "labels": self.labels(POD_LABELS, 0.8)}
        return pod(name, metadata, containers=[self.container("main")], affinity=affinity, **spec)

    def container(self, name):
        requests = self.labels({"cpu": ["0", "100m", "500m", "1"], "memory": ["100Mi", "1G", "1Gi"]}, 0.5)
        resources = {"requests": requests, "limits": self.labels({"example.com/gpu": "12"}, 0.08)}
        port = {"containerPort": 80, "hostPort": self.pick([80, 81]), "protocol": self.pick(["TCP", "TCP", "UDP"])}
        port |= self.labels({"hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2"]}, 0.6)
        return {"name": name, "image": "pause", "resources": resources, "ports": [port] * self.maybe(0.25)}

    def init_container(self, index):
        found = self.container(f"init-{index}") | self.labels({"restartPolicy": ["Always"]}, 0.5)
        return found if MINOR >= 34 else found | {"ports": []}  # an older kube-scheduler overlooks a sidecar's ports

    def volumes(self):
        claims = self.random.sample([*self.claims, "missing"], self.random.randint(1, 2))
        return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]

    def toleration(self):
        key = self.pick(["team", "spot", "node.kubernetes.io/unschedulable", ""])
        match = {"operator": "Exists"} if not key or self.maybe(0.5) else {"value": self.pick(["a", "b", ""])}
        return {"key": key, **match, **self.labels({"effect": EFFECTS}, 0.5)}

    def expression(self, values):
        key, operator = self.pick(list(values)), self.pick(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        listed = self.some(lambda: self.pick(values[key])) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": listed}

    def node_term(self):
        number = {"key": "rack", "operator": self.pick(["Gt", "Lt"]), "values": ["2"]}
        name = {"key": "metadata.name", "operator": self.pick(["In", "NotIn"]), "values": [self.pick(NODES)]}
        return self.fields(
            matchExpressions=(0.9, lambda: self.some(lambda: self.pick([number, *[self.expression(NODE_LABELS)] * 3]))),
            matchFields=(0.2, lambda: [name]),
        )

    def selection(self, *key_fields):
        if self.maybe(0.05):
            return {}
        apps = {"app": POD_LABELS["app"]}
        selector = self.fields(
            matchLabels=(0.7, lambda: self.labels(apps, 1)), matchExpressions=(0.3, lambda: [self.expression(apps)])
        )
        return {"labelSelector": selector} | ({self.pick(key_fields): ["release"]} if self.maybe(0.3) else {})

    def pod_term(self):
        scope = self.fields(
            namespaces=(0.25, lambda: [self.pick(self.namespaces)]),
            namespaceSelector=(0.3, lambda: {"matchLabels": self.labels({"team": ["red", "blue"]}, 0.7)}),
        )
        key = self.pick([HOST, HOST, ZONE, "rack", "disk"])
        return {"topologyKey": key, **self.selection("matchLabelKeys", "mismatchLabelKeys"), **scope}

    def spread(self):
        options = {
            "minDomains": [2, 4],
            "nodeAffinityPolicy": ["Honor", "Ignore"],
            "nodeTaintsPolicy": ["Honor", "Ignore"],
        }
        return [
            {"topologyKey": key, "maxSkew": self.pick([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
            | self.selection("matchLabelKeys")
            | self.labels(options, 0.4)
            for key in self.random.sample([HOST, ZONE, "rack", "disk"], self.random.randint(1, 2))
        ]
