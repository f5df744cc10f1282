"""Issues and reads certificates."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# A certificate is valid from a little before it is issued, for peers whose clocks are behind.
BACKDATE = timedelta(minutes=5)


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )

    @classmethod
    def read(cls, certificates: bytes, key: bytes) -> "Identity | None":
        """Pairs the key with the one of these certificates that it belongs to, if there is one."""
        try:
            private = serialization.load_pem_private_key(key, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            return None
        if not isinstance(private, ec.EllipticCurvePrivateKey):
            return None
        return next((cls(c, private) for c in read(certificates) if c.public_key() == private.public_key()), None)


def read(data: bytes) -> list[x509.Certificate]:
    """Returns the certificates in a PEM bundle, or none if it is corrupt."""
    try:
        return x509.load_pem_x509_certificates(data)
    except ValueError:
        return []


def pem(*certificates: x509.Certificate) -> bytes:
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)


def issued_at(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_before_utc + BACKDATE


def issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def serves(certificate: x509.Certificate, hosts: Iterable[str]) -> bool:
    names = (e.value for e in certificate.extensions if isinstance(e.value, x509.SubjectAlternativeName))
    return set(map(_general_name, hosts)) <= set(next(names, ()))


def new_authority(now: datetime, lifetime: timedelta) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"schedpolicy CA {x509.random_serial_number() % 2**32:08x}")
    builder = _builder(name, key, now, now + lifetime).issuer_name(name)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # signs certificates and CRLs
    return Identity(builder.add_extension(usage, critical=True).sign(key, hashes.SHA256()), key)


def issue(authority: Identity, hosts: list[str], now: datetime, lifetime: timedelta) -> Identity:
    """Issues a certificate for these DNS names and addresses. It does not outlive its authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(_name(hosts[0][:64]), key, now, min(now + lifetime, authority.certificate.not_valid_after_utc))
    for extension in (
        x509.SubjectAlternativeName(list(map(_general_name, hosts))),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()),
    ):
        builder = builder.add_extension(extension, critical=False)
    return Identity(builder.issuer_name(authority.certificate.subject).sign(authority.key, hashes.SHA256()), key)


def throwaway(hosts: list[str]) -> tuple[Identity, Identity]:
    """Makes an authority and a certificate from it, which outlast the process that holds them."""
    now, lifetime = datetime.now(UTC), timedelta(days=3650)
    authority = new_authority(now, lifetime)
    return authority, issue(authority, hosts, now, lifetime)


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, end: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATE)
        .not_valid_after(end)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
