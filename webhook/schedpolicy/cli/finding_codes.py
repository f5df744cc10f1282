"""What each code of a finding means, and what to do about it. SARIF asks for both with every rule."""

_CODES = {
    "schema": ("A cluster would refuse the object", "Correct the field that the message names."),
    "structural": ("A policy contradicts itself", "Change one of the two parts that the message names."),
    "conflict": ("Policies clash on a pod", "Change one of the policies, so that some pod can satisfy them all."),
    "duplicate": ("Two different objects have one name", "Rename or delete one of them."),
    "queue-cycle": ("Queues are each other's parents", "Give one of them another parent."),
    "no-node": ("A nodes rule matches no node", "Correct the rule, unless an autoscaler can add such a node."),
    "kueue-flavor": ("Policies deny the pods of a Kueue flavor", "Allow its labels and tolerations, or withdraw it."),
    "denied-without-nodes": ("A denied selector keeps no pod off those nodes", "Add a nodes rule."),
    "daemon-sets-escape": ("excludeDaemonSets undoes a rule on nodes", "Remove it where tenants create DaemonSets."),
    "deadline-for-every-pod": ("A deadline would also hold for services", "Select the batch pods in that policy."),
    "never-wins": ("An alternative can never admit a pod", "Loosen it, raise its precedence or delete it."),
    "omitted-rule": ("An alternative is a way round a sibling's rule", "Give every alternative that rule."),
    "allowed-beside-required": ("An allowed name cannot be used", "Add it to required, or remove it."),
    "selects-nothing": ("A podSelector contradicts itself", "Correct the selector."),
    "unknown-class": ("A rule names a PriorityClass that does not exist", "Correct the name, or add the class."),
    "unknown-parent": ("A queue names a parent that does not exist", "Correct the name, or add the queue."),
    "unknown-policy": ("An exception names a policy that does not exist", "Correct the name, or add the policy."),
    "expired": ("An exception has expired", "Extend or delete it."),
    "nothing-lifted": ("An exception lifts a rule that its policy lacks", "Correct the rule's name."),
    "binds-no-claims": ("An exception's rule judges no claim", "Put the rule in a policy that binds all pods."),
    "unbound-namespaces": ("An exception's policy binds none of its namespaces", "Correct the namespaces."),
    "guarantees-past-max": ("Guarantees add up to more than a max", "Lower the guarantees, or raise the max."),
    "guarantees-past-nodes": ("Guarantees add up to more than the nodes have", "Lower them, or add nodes."),
    "unknown-resource": ("A queue names a resource that no node offers", "Correct the resource's name."),
    "unlisted-resource": ("A guarantee lacks a resource that others list", "List the same resources in each."),
    "max-blocks-reclaim": ("A max can keep a queue from its guarantee", "Change the max that the message names."),
    "idle-half-life": ("A usageHalfLife has no effect", "Remove it, or give the queue ordering: fair."),
    "denied": ("Policies deny a workload's pods", "Make the change that the message suggests."),
    "warned": ("A workload's pods are admitted with a warning", "Change the workload before the policy is enforced."),
    "left-out": ("A scheduling field outside any pod template was not judged", "Check the pods that it leads to."),
    "verdict": ("A workload does not get the verdict that it states", "Correct the policy, or the verdict."),
    "unexercised": ("No test exercises a rule", "Add a workload that the rule denies or changes."),
    "no-tests": ("No workload states a verdict", "Give a workload the annotation verdict."),
    "unreadable": ("A file cannot be used", "Correct the line that the message names."),
}


def describe(code: str) -> tuple[str, str]:
    """The code's meaning and its cure. A rule may give advice under a code of its own, which the message explains."""
    return _CODES.get(code, (f"A setting is legal, but seldom meant ({code})", "Follow the advice in the message."))
