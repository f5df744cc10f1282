"""Whatever is stored as a policy compiles, and one that is not valid admits nothing that it binds."""

from hypothesis import given, settings
from hypothesis import strategies as st

from schedpolicy.crds.policy_schema import CLUSTER_SPEC
from schedpolicy.crds.validation import problems
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.objects.parse import Platform
from tests.policy.kit import bound, create, policy

WORDS = st.sampled_from(["", "a", "a*", "*", "1", "$(namespace)", "$(namespace.labels.team)", "$(", "a/b", "é\n"])
JUNK = st.sampled_from([None, True, 1.5, 2**40, "a", [], [None], {}, {"a": {}}])


def shaped(schema):
    """Mostly the right shape, with any words."""
    if "enum" in schema:
        right = st.sampled_from(schema["enum"])
    elif "properties" in schema:
        fields = {name: shaped(field) for name, field in schema["properties"].items()}
        required = {name: fields.pop(name) for name in schema.get("required", ())}
        some = st.lists(st.sampled_from(sorted(fields)), max_size=2) if fields else st.just([])
        right = some.flatmap(lambda names: st.fixed_dictionaries(required | {name: fields[name] for name in names}))
    elif schema["type"] == "object":
        right = st.dictionaries(WORDS, shaped(schema["additionalProperties"]), max_size=2)
    elif schema["type"] == "array":
        right = st.lists(shaped(schema["items"]), max_size=2)
    else:
        right = {"string": WORDS, "integer": st.integers(-1, 3), "boolean": st.booleans()}[schema["type"]]
    return st.integers(0, 29).flatmap(lambda roll: JUNK if roll == 29 else right)


@settings(max_examples=500)
@given(shaped(CLUSTER_SPEC["properties"]["rules"]))
def test_any_rules(rules):
    manifest = policy() | {"spec": {"namespaces": ["*"], "rules": rules}}
    admitted = create([manifest], "labels: {a: b}").admitted
    assert not (problems(manifest) and admitted)
    assert set(problems(manifest)) <= set(policy_problems(manifest, Platform()))


@settings(max_examples=300)
@given(shaped(CLUSTER_SPEC))
def test_any_spec(spec):
    manifest = policy() | {"spec": spec}
    assert all(bool(compiled.invalid) == bool(problems(manifest)) for compiled in bound([manifest]))
