"""Names that are part of the product's API."""

from typing import Any

Json = dict[str, Any]

GROUP = "schedpolicy.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

CLUSTER_POLICY = "SchedulingPolicy"
TEAM_POLICY = "NamespaceSchedulingPolicy"
EXCEPTION = "SchedulingPolicyException"
QUEUE = "SchedulingQueue"
SUMMARY = "SchedulingSummary"

QUEUE_LABEL = f"{GROUP}/queue"
DEFAULTED_ANNOTATION = f"{GROUP}/defaulted"
PLACED_IN_ANNOTATION = f"{GROUP}/placed-in"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
ARRIVE_SECONDS_ANNOTATION = f"sandbox.{GROUP}/arrive-seconds"
RUN_SECONDS_ANNOTATION = f"sandbox.{GROUP}/run-seconds"

UPDATE_DENIED_REASON = "UpdateDenied"  # of the Event on a gated pod whose update the webhook denied

SCHEDULER_NAME = "schedpolicy"
ROOT_QUEUE = "root"
