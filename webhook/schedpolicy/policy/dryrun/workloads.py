"""Moved to `schedpolicy.workloads.built_in`."""

from schedpolicy.workloads.built_in import GENERATED, KINDS, creator_of, pod_of, template_of, with_template

__all__ = ["GENERATED", "KINDS", "creator_of", "pod_of", "template_of", "with_template"]
