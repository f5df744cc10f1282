"""Decides what the certificate Secret should hold next. Pure: the controller does the reading and the writing.

`ca.crt` has every authority that the API server must trust, and `ca.key` is the key of the one that signs next.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography.x509 import Certificate

from schedpolicy.tls import certificates
from schedpolicy.tls.certificates import Identity, issued_at, issued_by, pem


@dataclass(frozen=True)
class Plan:
    hosts: list[str]
    lifetime: timedelta
    ca_lifetime: timedelta

    @property
    def propagation(self) -> timedelta:
        """How long every API server is given to learn of a new authority."""
        return min(timedelta(seconds=10), self.lifetime / 12)

    @property
    def overlap(self) -> timedelta:
        """How long the authority of a certificate that was replaced stays trusted, for replicas that are behind."""
        return min(timedelta(days=1), self.lifetime / 3)


def next_secret(
    data: Mapping[str, bytes], published: Mapping[Certificate, datetime], plan: Plan, now: datetime
) -> dict[str, bytes]:
    """Works out what the Secret should hold next.

    `published` has the authorities that every webhook configuration trusts, and since when.
    """
    known = certificates.read(data.get("ca.crt", b""))
    authority = Identity.read(data.get("ca.crt", b""), data.get("ca.key", b""))
    if authority is None or _due(authority.certificate, plan.ca_lifetime, now):
        authority = certificates.new_authority(now, plan.ca_lifetime)
        # Whatever became of the Secret, the replicas still present a certificate from what is published.
        known += published
    older = [ca for ca in dict.fromkeys(known) if ca != authority.certificate and now < ca.not_valid_after_utc]
    serving = Identity.read(data.get("tls.crt", b""), data.get("tls.key", b""))
    if serving and _current(serving.certificate, authority.certificate, plan, now):
        if now >= issued_at(serving.certificate) + plan.overlap:
            older = []
    elif _may_sign(authority.certificate, older, published, plan, now):
        serving = certificates.issue(authority, plan.hosts, now, plan.lifetime)
    return {
        "ca.crt": pem(authority.certificate, *older),
        "ca.key": authority.key_pem,
        "tls.crt": pem(serving.certificate) if serving else b"",
        "tls.key": serving.key_pem if serving else b"",
    }


def _due(certificate: Certificate, lifetime: timedelta, now: datetime) -> bool:
    """Whether two thirds have passed of its life, or of the one that is now wanted. One from the future is due too."""
    start = issued_at(certificate)
    life = min(lifetime, certificate.not_valid_after_utc - start)
    return not certificate.not_valid_before_utc <= now < start + life * 2 / 3


def _current(serving: Certificate, authority: Certificate, plan: Plan, now: datetime) -> bool:
    return (
        issued_by(serving, authority)
        and certificates.serves(serving, plan.hosts)
        and not _due(serving, plan.lifetime, now)
    )


def _may_sign(
    authority: Certificate,
    older: Sequence[Certificate],
    published: Mapping[Certificate, datetime],
    plan: Plan,
    now: datetime,
) -> bool:
    """Whether an authority may sign yet. It must be trusted first, unless no other's certificates could be working."""
    return not older or (authority in published and now >= published[authority] + plan.propagation)
