"""What is valid in an exception, but leaves it without the effect that its author meant."""

from collections.abc import Iterable, Iterator

from schedpolicy.api.names import CLUSTER_POLICY
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.rules.registry import CLAIM_RULES
from schedpolicy.policy.variables import Namespace


def advise_on_exception(
    exception: PolicyException, index: PolicyIndex, namespaces: Iterable[Namespace]
) -> Iterator[tuple[Path, str, str]]:
    """Yields each remark's path, code and text. `namespaces` are those that are known to exist."""
    if exception.expired(index.now):
        yield ("spec", "expires"), "expired", "has passed, so the exception has no effect"
    if not (policy := index.policies.get(PolicyId("", exception.policy))):
        text = f"there is no {CLUSTER_POLICY} {quote(exception.policy)}, so the exception has no effect"
        yield ("spec", "policy"), "unknown-policy", text
        return
    for name, raw in exception.changes.items():
        if raw is None and not policy.invalid and name not in (*policy.rules, *(policy.templates or ())):
            yield ("spec", "lifted"), "nothing-lifted", f"{policy.id} has no rule {name}"
        elif raw is not None and name in CLAIM_RULES and not policy.binds_claims:
            text = f"{policy.id} binds only some pods, so this judges their creation, and no claim or template"
            yield ("spec", "rules", name), "binds-no-claims", text
    matched = list(filter(exception.binds_namespace, namespaces))
    if matched and not any(map(policy.binds_namespace, matched)):
        yield ("spec", "namespaces"), "unbound-namespaces", f"{policy.id} binds none of these namespaces"
