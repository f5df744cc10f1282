import pytest

from schedpolicy.api.selectors import NodeTerm, Requirement, Selector


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ["a", "5"], {"a", "5"}),
        ("NotIn", ["a"], {None, "", "5", "10"}),
        ("Exists", [], {"", "a", "5", "10"}),
        ("DoesNotExist", [], {None}),
        ("Gt", ["5"], {"10"}),
        ("Lt", ["10"], {"5"}),
        ("Gt", ["many"], set()),
    ],
)
def test_operators(operator, values, accepted):
    requirement = Requirement.parse({"key": "k", "operator": operator, "values": values})
    assert {value for value in (None, "", "a", "5", "10") if requirement.accepts(value)} == accepted


def test_match_labels_equals_in():
    expression = {"key": "k", "operator": "In", "values": ["v", "v"]}
    assert Selector.parse({"matchLabels": {"k": "v"}}) == Selector.parse({"matchExpressions": [expression]})


def test_an_empty_selector_selects_all_but_an_empty_term_selects_none():
    assert Selector.parse({}).matches({"k": "v"})
    assert not NodeTerm.parse({}).matches("n1", {"k": "v"})
