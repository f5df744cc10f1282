import subprocess
import sys

import pytest

from tests.policy.objects import queue


def sized(name, parent=None, guaranteed=None, most=None, **spec):
    resources = {key: value for key, value in (("guaranteed", guaranteed), ("max", most)) if value}
    return queue(name, resources=resources, **spec, **({"parent": parent} if parent else {}))


def cpu(amount):
    return {"cpu": amount}


TEAMS = [sized("a", "top", cpu(8)), sized("b", "top", cpu(8))]
QUOTA = sized("top", most=cpu(16), sharing="quota")
CAPPED = sized("top", most=cpu(16), sharing="priority")
TREES = {
    "sound": ([QUOTA, *TEAMS, sized("borrower", "top")], []),
    "past the max": ([QUOTA, *TEAMS, sized("c", "top", cpu("1m"))], ["top guarantees-past-max"]),
    "past it from further down": (
        [QUOTA, *TEAMS, sized("c", "top"), sized("d", "c", cpu(1))],
        ["top guarantees-past-max"],
    ),
    "different resources": ([QUOTA, *TEAMS, sized("c", "top", {"pods": 1})], [f"{n} unlisted-resource" for n in "abc"]),
    "a zero is listed": (
        [QUOTA, sized("a", "top", {"cpu": 1, "pods": 0}), sized("b", "top", {"cpu": 0, "pods": 1})],
        [],
    ),
    "different, by priority": ([sized("top", sharing="priority"), *TEAMS, sized("c", "top", {"pods": 1})], []),
    "a max above guarantees": ([CAPPED, *TEAMS], ["top max-blocks-reclaim"]),
    "a max further above": (
        [CAPPED, sized("m", "top"), sized("a", "m", cpu(1)), sized("b", "m")],
        ["top max-blocks-reclaim"],
    ),
    "nobody can fill it": ([CAPPED, *(sized(name, "top", cpu(8), cpu(8)) for name in "ab")], []),
    "an only child": ([CAPPED, TEAMS[0]], []),
    "namespaces can fill root's": (
        [sized("root", most=cpu(9), weight=1), sized("a", None, cpu(1))],
        ["root max-blocks-reclaim"],
    ),
    "all borrowers are under quota": (
        [CAPPED, sized("m", "top", sharing="quota"), sized("a", "m", cpu(1)), sized("b", "m")],
        [],
    ),
    "priority below quota": ([QUOTA, sized("m", "top"), sized("a", "m", sharing="priority")], []),
}


@pytest.mark.parametrize("case", TREES)
def test_advice_on_queues(cli, case):
    queues, expected = TREES[case]
    ran = cli("check - --strict -o json", stdin=queues)
    assert [f"{found['object'].split('/')[1]} {found['code']}" for found in ran.json["findings"]] == expected
    assert (ran.code, ran.json["notes"]) == (int(bool(expected)), [])


def test_advice_needs_no_field_for_sharing_and_knows_the_nodes(cli):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": 8}}}
    ran = cli("check a.yaml --strict", a=[sized("top", most=cpu(15)), *TEAMS, node])
    assert "are guaranteed 16 in all, which passes this max of 15" in ran.out
    assert "nodes" in ran.out
    assert ran.code == 1


def test_the_webhook_gives_this_advice_without_loading_numpy():
    code = "import sys, schedpolicy.admission.custom_resources; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
