"""The chart's empty webhook configurations, which own what the controller writes for gates.

    zz-schedpolicy                    the chart's entries, which are muted while gates stand in for them
      zz-schedpolicy-gates            } both own
      zz-schedpolicy-gates-spare      }    zz-schedpolicy-gates-N, the gates
      zz-schedpolicy-defaults         owns the MutatingAdmissionPolicy of that name, and its binding

The controller makes the chart's configuration the owner of these three. So Kubernetes removes everything after the off
switch, and what Helm no longer renders after a rollback, even with no controller.
"""

from schedpolicy.api.gates import templates_of, wants_native_defaults
from schedpolicy.api.names import Json


def gate_owners(configuration: str) -> tuple[str, str]:
    return f"{configuration}-gates", f"{configuration}-gates-spare"


def defaults_owner(configuration: str) -> str:
    return f"{configuration}-defaults"


def unwanted_owners(configuration: Json) -> list[str]:
    """Returns the names of the owners that the chart does not render beside this configuration."""
    name = configuration["metadata"]["name"]
    unwanted = [] if templates_of(configuration) else [*gate_owners(name)]
    return unwanted if wants_native_defaults(configuration) else [*unwanted, defaults_owner(name)]
