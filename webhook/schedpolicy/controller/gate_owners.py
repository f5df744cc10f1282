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
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import API_VERSIONS, path


def gate_owners(configuration: str) -> tuple[str, str]:
    return f"{configuration}-gates", f"{configuration}-gates-spare"


def defaults_owner(configuration: str) -> str:
    return f"{configuration}-defaults"


def references(kind: str, *owners: Json) -> list[Json]:
    """The `ownerReferences` of an object that these configurations own."""
    identities = ({field: owner["metadata"][field] for field in ("name", "uid")} for owner in owners)
    return [{"apiVersion": API_VERSIONS[kind], "kind": kind, **identity} for identity in identities]


def unwanted_owners(configuration: Json) -> list[str]:
    """The names of the owners that the chart does not render beside this configuration."""
    name = configuration["metadata"]["name"]
    unwanted = [] if templates_of(configuration) else [*gate_owners(name)]
    return unwanted if wants_native_defaults(configuration) else [*unwanted, defaults_owner(name)]


def remove_leftovers(client: Client, kind: str, name: str) -> None:
    """Deletes the owners that the chart no longer renders, as Argo CD prunes nothing that has an owner of its own.

    One that has none is new: it arrives before the configuration that wants it.
    """
    if configuration := client.find(path(kind, None, name)):
        for url in (path(kind, None, owner) for owner in unwanted_owners(configuration)):
            if (found := client.find(url)) and found["metadata"].get("ownerReferences"):
                client.delete(url, {"preconditions": {"uid": found["metadata"]["uid"]}})
