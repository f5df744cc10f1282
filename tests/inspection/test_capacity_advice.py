"""`check` on queues that promise what the nodes do not have."""

import pytest

from tests.policy.objects import queue

GPU = "nvidia.com/gpu"
NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": 8, GPU: 8}}}


def teams(*guarantees, **bounds):
    return [queue(name, resources={"guaranteed": each, **bounds}) for name, each in zip("ab", guarantees, strict=False)]


@pytest.mark.parametrize(
    ("objects", "expected", "words"),
    [
        ([NODE, *teams({GPU: 4}, {GPU: 4})], [], ""),
        (teams({GPU: 4}, {GPU: 5}), [], ""),
        (
            [NODE, *teams({GPU: 4}, {GPU: 5})],
            ["guarantees-past-nodes"] * 2,
            "9 nvidia.com/gpu in all, but the nodes have 8",
        ),
        ([NODE, *teams({GPU: 4}, max={"nvidia.com/gpus": 5})], ["unknown-resource"], "did you mean nvidia.com/gpu?"),
        ([NODE, *teams({"deviceclass.resource.kubernetes.io/gpu": 4})], [], ""),
        ([queue("a", usageHalfLife="1h")], ["idle-half-life"], "ordering: fair"),
    ],
)
def test_the_advice(cli, objects, expected, words):
    findings = cli("check - -o json", stdin=objects).json["findings"]
    assert [each["code"] for each in findings] == expected
    assert all(words in each["message"] for each in findings)
