"""Stored pods carry the `defaulted` annotation, and `audit` reads it back. Its wording may never change."""

import pytest

from schedpolicy.crds.policy_schema import RULES
from schedpolicy.policy.analysis.impact import Running
from schedpolicy.policy.objects.parse import Platform
from tests.policy.kit import create, fields, policy

PEERS = "[{weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}}}]"
PEERS_JSON = '{"podAffinityTerm":{"labelSelector":{},"topologyKey":"zone"},"weight":1}'
WORDING = {
    "priorityClassNames: {default: low}": 'priorityClassName "low"',
    "schedulerNames: {default: batch}": 'schedulerName "batch"',
    "queues: {default: q}": 'queue "q"',
    "activeDeadlineSeconds: {default: 60}": "activeDeadlineSeconds 60",
    "tolerations: {default: [{key: a, operator: Exists}]}": 'toleration "a"',
    "tolerations: {default: [{operator: Exists, effect: NoSchedule}]}": 'toleration "*:NoSchedule"',
    "tolerations: {default: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}, {key: a, value: b}, "
    "{key: a}]}": 'toleration "a=", "a=b", "a:NoExecute" for 5s',
    "nodes: {matchExpressions: [{key: pool, operator: In, values: [b, a]}]}": "node requirement pool In [a, b]",
    "nodes: {matchExpressions: [{key: gpu, operator: DoesNotExist}]}": "node requirement gpu DoesNotExist",
    "nodeSelectors: {default: {pool: a}}": 'nodeSelector "pool=a"',
    "nodeAffinities: {default: [{weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}]}": (
        'preferred nodeAffinity {"preference":{"matchExpressions":[{"key":"a","operator":"Exists"}]},"weight":1}'
    ),
    f"podAffinities: {{default: {PEERS}}}": f"preferred podAffinity {PEERS_JSON}",
    f"podAntiAffinities: {{default: {PEERS}}}": f"preferred podAntiAffinity {PEERS_JSON}",
    "topologySpread: {default: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}": (
        'topologySpreadConstraints {"maxSkew":1,"topologyKey":"zone","whenUnsatisfiable":"ScheduleAnyway"}'
    ),
}


def annotation(creation):
    return creation.stored["metadata"]["annotations"]["schedpolicy.dev/defaulted"]


@pytest.mark.parametrize(("rules", "words"), WORDING.items())
def test_each_default_is_written_and_read_in_its_released_words(rules, words):
    creation = create([policy(rules)])
    assert annotation(creation) == f"SchedulingPolicy/p set {words}"
    running, plain = Running.read(creation.stored, Platform()), Running.read(creation.arrived, Platform())
    assert running.written == plain.pod != running.pod


def test_each_change_has_a_line_that_names_its_policy():
    creation = create([policy("queues: {default: q}", "own", team=True), policy("schedulerNames: {default: s}")])
    assert (
        annotation(creation) == 'NamespaceSchedulingPolicy/own set queue "q"\nSchedulingPolicy/p set schedulerName "s"'
    )


def test_every_rule_with_a_default_is_listed():
    defaulting = {name for name, schema in RULES["properties"].items() if "default" in schema["properties"]}
    assert {name for rules in WORDING for name in fields(rules)} == defaulting | {"nodes"}
