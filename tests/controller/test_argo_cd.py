"""Runs the health check of docs/status.md on the conditions that the controller writes."""

import re
from pathlib import Path

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from schedpolicy.controller import conditions
from schedpolicy.crds.validation import Problem
from schedpolicy.policy.model import PolicyId
from tests.policy.kit import policy
from tests.policy.test_status import tracking

PAGE = (Path(__file__).parents[2] / "docs/status.md").read_text()
CHECKS = yaml.safe_load(re.search(r"```yaml\n(data:.*?)```", PAGE, re.DOTALL)[1])["data"]
NEEDS, BANS = "queues: {required: [q]}", "queues: {denied: [q]}"


def health(manifest, others=(), problem=None, generation=1):
    tracker, policy_id = (
        tracking([manifest, *others, {"kind": "Namespace", "metadata": {"name": "team-a"}}]),
        PolicyId.of(manifest),
    )
    clash = conditions.conflicted(
        tracker.statuses()[policy_id].conflicts, complete=True, of_team=bool(policy_id.namespace)
    )
    listed = conditions.written({"Ready": conditions.ready("policy", problem), "Conflicted": clash}, {}, 1, 0)
    found = {"metadata": {"generation": generation}, "status": {"observedGeneration": 1, "conditions": listed}}
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(found, recursive=True)
    return lua.execute(CHECKS[f"resource.customizations.health.schedpolicy.dev_{manifest['kind']}"]).status


@pytest.mark.parametrize(
    ("manifest", "others", "wanted"),
    [
        (policy(NEEDS), [], "Healthy"),
        (policy(NEEDS), [policy(BANS, "other")], "Degraded"),
        (policy(NEEDS), [policy(BANS, team=True)], "Healthy"),
        (policy(NEEDS), [policy(BANS, team=True), policy(BANS, "other")], "Degraded"),
        (policy(BANS, team=True), [policy(NEEDS)], "Degraded"),
    ],
)
def test_only_a_clash_that_is_its_authors_to_mend_degrades_a_policy(manifest, others, wanted):
    assert health(manifest, others) == wanted


def test_an_invalid_policy_and_one_that_was_just_edited():
    assert health(policy(NEEDS), problem=Problem(("spec",), "is wrong")) == "Degraded"
    assert health(policy(NEEDS), generation=2) == "Progressing"
