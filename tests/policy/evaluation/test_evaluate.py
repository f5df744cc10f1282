"""Several policies on one pod: modes, ranks, conflicts, enforcement levels and updates."""

import pytest

from schedpolicy.api.names import QUEUE_LABEL
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.enforcement import review_update
from schedpolicy.policy.objects.parse import Platform, daemon_tolerations, read_new, read_update
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.variables import Namespace
from tests.policy.kit import CLASSES, HOME, bound, create, message, node_terms, outcome, pod, policy


def alternative(rules, name, precedence=0):
    return policy(rules, name, bindingMode="any", precedence=precedence)


@pytest.mark.parametrize(
    ("spec", "binds"),
    [
        ({"namespaces": ["team-a"]}, True),
        ({"namespaces": ["team-*"]}, True),
        ({"namespaces": ["team", "a*"]}, False),
        ({"namespaces": ["other"], "namespaceSelector": {"matchLabels": {"team": "a"}}}, True),
        ({"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["b"]}]}}, True),
        ({"namespaceSelector": {}, "excludedNamespaces": ["team-*"]}, False),
        ({"namespaces": ["*"], "podSelector": {"matchLabels": {"app": "db"}}}, False),
        ({"namespaces": ["*"], "resourceSelector": {"present": ["x/gpu"], "absent": ["x/tpu"]}}, True),
        ({"namespaces": ["*"], "resourceSelector": {"present": ["x/gpu", "x/tpu"]}}, False),
        ({"namespaces": ["*"], "resourceSelector": {"absent": ["x/gpu"]}}, False),
    ],
)
def test_whom_a_policy_binds(spec, binds):
    manifest = policy() | {"spec": spec | {"rules": {"priority": {"min": 10}}}}
    assert create([manifest], "labels: {app: web}, limits: {x/gpu: 1, x/tpu: 0}").admitted != binds


def test_a_team_policy_binds_only_its_namespace():
    assert bound([policy(team=True)])
    assert not bound([policy(team=True)], Namespace("team-b", {}))


def test_alternatives_are_tried_by_precedence_then_name_and_leave_no_trace():
    policies = [
        alternative("queues: {default: first}, priorityClassNames: {required: [high]}", "z", 9),
        alternative("schedulerNames: {default: b}", "b"),
        alternative("schedulerNames: {default: a}", "a"),
    ]
    assert create(policies, "priorityClassName: high").stored["metadata"]["labels"] == {QUEUE_LABEL: "first"}
    stored = create(policies).stored
    assert (stored["spec"]["schedulerName"], stored["metadata"].get("labels")) == ("a", None)


def test_admission_repeats_until_the_pod_stops_changing():
    policies = [
        alternative("priorityClassNames: {required: [low]}, queues: {default: cheap}", "a"),
        alternative("priorityClassNames: {default: low}", "b"),
    ]
    assert create(policies).stored["metadata"]["labels"] == {QUEUE_LABEL: "cheap"}


def test_a_denial_gives_what_all_share_and_then_each_alternative():
    policies = [
        policy("priority: {max: 100}", "cap"),
        alternative("schedulerNames: {required: [batch]}", "batch"),
        alternative("tolerations: {required: [{key: spot}]}", "spot"),
    ]
    assert message(create(policies, "priorityClassName: high")).splitlines() == [
        "the pod breaks scheduling policy: SchedulingPolicy/cap, rule priority: spec.priority is 1000; "
        "permitted: at most 100",
        "- with the alternative SchedulingPolicy/batch: SchedulingPolicy/batch, rule schedulerNames: "
        'spec.schedulerName is "default-scheduler"; required: one of batch',
        "- with the alternative SchedulingPolicy/spot: SchedulingPolicy/spot, rule tolerations: "
        'spec.tolerations lacks "spot"; required: "spot"',
    ]


def test_a_teams_default_outranks_any_precedence():
    policies = [policy(f"priorityClassNames: {{default: {n}}}", n, precedence=p) for n, p in (("low", 1), ("high", 9))]
    assert create(policies).stored["spec"]["priorityClassName"] == "high"
    policies.append(policy("priorityClassNames: {default: normal}", team=True, precedence=-5))
    assert create(policies).stored["spec"]["priorityClassName"] == "normal"


@pytest.mark.parametrize(
    ("one", "other", "rule"),
    [
        ("queues: {default: a}", "queues: {default: b}", "queues"),
        ("queues: {required: ['a*']}", "queues: {denied: ['a*']}", "queues"),
        ("schedulerNames: {allowed: [a]}", "schedulerNames: {allowed: [b]}", "schedulerNames"),
        ("priorityClassNames: {required: [low]}", "priority: {min: 50}", "priorityClassNames and priority"),
        ("priorityClassNames: {default: high}", "priorityClassNames: {denied: [high]}", "priorityClassNames"),
        ("tolerations: {required: [{key: a}]}", "tolerations: {allowed: [{key: b}]}", "tolerations"),
        ("nodes: {matchLabels: {pool: a}}", "nodes: {matchLabels: {pool: b}}", "nodes"),
        ("nodes: {matchLabels: {pool: a}}", "nodeSelectors: {default: {pool: b}}", "nodes and nodeSelectors"),
        ("nodeSelectors: {required: {pool: [a]}}", "nodeSelectors: {denied: {pool: ['*']}}", "nodeSelectors"),
        ("topologySpread: {required: [{type: required}]}", "topologySpread: {allowed: []}", "topologySpread"),
    ],
)
def test_a_conflict_names_the_two_that_clash_and_no_bystander(one, other, rule):
    bystander = policy("priority: {max: 5000}, queues: {denied: [z]}, nodes: {matchLabels: {os: linux}}", "bystander")
    creation = create([policy(one, "one"), bystander, policy(other, "other")])
    [conflict] = creation.review.verdict.conflicts
    assert [p.name for p in conflict.policies] == ["one", "other"]
    assert " and ".join(conflict.rules) == rule
    assert "policy conflict between SchedulingPolicy/one and SchedulingPolicy/other" in message(creation)


def test_three_policies_can_clash_where_no_two_do():
    policies = [policy(f"queues: {{required: [{a}, {b}]}}", a + b) for a, b in ("ab", "bc", "ac")]
    assert outcome(create(policies[:2])) == "denied"
    assert [len(conflict.policies) for conflict in create(policies).review.verdict.conflicts] == [3]


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("priorityClassNames: {default: gone}", "does not exist"),
        ("priorityClassNames: {required: [gone]}", "with the PriorityClasses that exist"),
        ("queues: {default: $(namespace.labels.absent)}", 'no label "absent"'),
    ],
)
def test_a_policy_can_clash_with_the_cluster(rules, words):
    creation = create([policy(rules)])
    assert outcome(creation) == "conflict"
    assert words in message(creation)


def test_defaults_clash_only_on_a_pod_that_needs_them_and_never_fall_back():
    tied = [policy(f"priorityClassNames: {{default: {name}}}", name) for name in ("low", "high")]
    assert create(tied, "priorityClassName: normal").admitted
    outranked = [
        policy("priorityClassNames: {allowed: [low], default: low}"),
        tied[1] | {"spec": tied[1]["spec"] | {"precedence": 1}},
    ]
    assert outcome(create(outranked)) == "conflict"


def test_a_sound_alternative_admits_a_pod_though_another_is_in_conflict():
    assert create([alternative("priorityClassNames: {default: gone}", "a"), alternative("", "b")]).admitted


@pytest.mark.parametrize(
    ("options", "wanted"), [({}, "admitted"), ({"team": True}, "conflict"), ({"bindingMode": "any"}, "conflict")]
)
def test_only_an_administrators_all_policy_may_steer_to_denied_nodes(options, wanted):
    policies = [
        policy("nodeSelectors: {denied: {pool: [gpu]}}", "guard"),
        policy("nodes: {matchLabels: {pool: gpu}}", **options),
    ]
    creation = create(policies)
    assert outcome(creation) == wanted
    assert node_terms(creation) == (["pool In gpu"] if creation.admitted else [])


def test_an_invalid_stored_policy_denies_only_where_it_binds():
    broken = policy("queues: {denyed: [x]}", "broken")
    broken["spec"] = {"namespaces": ["team-a"], "rules": broken["spec"]["rules"]}
    assert "SchedulingPolicy/broken" in message(create([broken]))
    assert not bound([broken], Namespace("team-b", {}))


@pytest.mark.parametrize(
    "spec",
    [
        {"namespaces": ["team-a", "Secret_Project"]},
        {"namespaces": ["team-a"], "excludedNamespaces": ["Secret_Project"]},
        {"namespaces": ["team-a"], "namespaceSelector": {"matchLabels": {"owner": "Secret Project"}}},
    ],
)
def test_an_invalid_policys_denial_shows_nothing_of_other_namespaces(spec):
    assert "Secret" not in message(create([policy() | {"spec": spec}]))


def test_warn_and_audit_never_change_or_deny():
    creation = create(
        [
            policy("queues: {default: q}", "soft", enforcement="warn"),
            policy("priority: {min: 10}", "quiet", enforcement="audit"),
        ]
    )
    assert creation.admitted
    assert creation.stored == creation.arrived
    assert [remark.text for remark in creation.review.warnings] == ['SchedulingPolicy/soft would set queue "q"']
    assert [[p.name for p in remark.policies] for remark in creation.review.audits] == [["quiet"]]


@pytest.mark.parametrize(
    ("rules", "admitted"), [("queues: {default: q}", True), ("nodes: {matchLabels: {a: b}}", False)]
)
def test_a_pod_that_lost_its_changes_must_satisfy_the_policies_as_it_stands(rules, admitted):
    stripped = read_new(pod(), HOME.name, Classes(CLASSES), Platform())
    assert evaluate.validate(stripped, bound([policy(rules)]), Classes(CLASSES)).admitted == admitted


OLD_TOLERATION = "tolerations: [{key: old}]"
DAEMON = {
    "ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}],
    "tolerations": [toleration.json() for toleration in daemon_tolerations(host_network=False)],
}


@pytest.mark.parametrize(
    ("old", "new", "admitted"),
    [
        ("", "tolerations: [{key: spot}]", True),
        ("", "tolerations: [{key: gpu}]", False),
        (OLD_TOLERATION, f"{OLD_TOLERATION}, labels: {{a: b}}", True),
        (OLD_TOLERATION, "tolerations: [{key: old}, {key: gpu}]", False),
        ("", "labels: {strict: 'yes'}", False),
        (f"labels: {{{QUEUE_LABEL}: q}}", "", False),
        (f"labels: {{{QUEUE_LABEL}: q}}", f"labels: {{{QUEUE_LABEL}: r}}", True),
        (f"labels: {{{QUEUE_LABEL}: q}}", f"labels: {{{QUEUE_LABEL}: s}}", False),
        (DAEMON, DAEMON | {"labels": {"a": "b"}}, True),
        (DAEMON | {"tolerations": []}, DAEMON, False),
    ],
)
def test_an_update_may_not_make_a_pod_worse(old, new, admitted):
    policies = [
        policy("tolerations: {allowed: [{key: spot}]}, queues: {allowed: [q, r], default: q}"),
        policy("priority: {min: 10}", "strict", podSelector={"matchLabels": {"strict": "yes"}}),
    ]
    before, after = read_update(pod(old), pod(new), HOME.name, Platform())
    assert review_update(before, after, bound(policies)).verdict.admitted == admitted
