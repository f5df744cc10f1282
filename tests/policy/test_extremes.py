"""What the API server stores for a tenant, however extreme, gets a verdict and leaves little behind."""

import gc
import weakref

import pytest

from schedpolicy.api.names import QUEUE_LABEL, TASK_GROUPS
from schedpolicy.policy.analysis import memo
from schedpolicy.policy.analysis.prediction import Predictor
from schedpolicy.policy.model import compile_policy
from schedpolicy.policy.objects.priority_classes import Classes
from tests.policy import crowds
from tests.policy.kit import HOME, bound, create, policy

FOR_GPUS = policy("queues: {default: gpus}", resourceSelector={"present": ["a/gpu"]})


@pytest.mark.parametrize(("amount", "requested"), [("1e999", True), ("9" * 99, True), ("0.001", True), ("0e5", False)])
def test_any_quantity_is_read(amount, requested):
    assert (QUEUE_LABEL in create([FOR_GPUS], {"limits": {"a/gpu": amount}}).stored["metadata"].get("labels", {})) == (
        requested
    )


def test_a_deep_value_in_task_groups_holds_nothing():
    groups = '[{"minMember": 1, "minResource": {"a/gpu": ' + "[" * 1000 + "]" * 1000 + "}}]"
    assert create([FOR_GPUS], {"annotations": {TASK_GROUPS: groups}}).edits == ()


@pytest.mark.parametrize("depth", [200, 1100])
def test_a_deep_team_policy_is_merely_invalid(depth):
    deep = []
    for _ in range(depth):
        deep = [deep]
    assert compile_policy(policy({"queues": {"allowed": deep}}, team=True, message=deep)).invalid


def test_predictions_keep_no_deleted_policy():
    predictor, policies = Predictor(Classes()), bound(crowds.team(3, lambda n: crowds.pool(f"p{n}")))
    assert predictor.predict(policies, HOME.name)
    kept = list(map(weakref.ref, policies))
    del policies
    gc.collect()
    assert [each() for each in kept] == [None] * 3


def test_a_memo_is_bounded_by_size():
    remembered, large = memo.Memo(), "x" * (memo.MAX_CHARACTERS // 3)
    for key in range(3):
        remembered.get(key, lambda: large)
    assert [remembered.get(key, lambda: "forgotten") is large for key in (2, 1, 0)] == [True, True, False]
