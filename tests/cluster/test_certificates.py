"""Certificates look after themselves, with two controllers at work and pods flowing."""

import base64
import ssl
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from schedpolicy.kube.client import STRATEGIC
from schedpolicy.tls import certificates
from schedpolicy.tls.serving import secret_data
from tests.cluster.harness import eventually
from tests.cluster.rig import CONFIGURATIONS, HOST, SECRET, Rig, Stream, short_and_long


@pytest.fixture(scope="module")
def rig(plane):
    with closing(Rig(plane, controllers=2)) as started:
        yield started


def restart_controllers(rig, *flags):
    for controller in rig.controllers:
        controller.kill()
    rig.controllers = [rig.release.start("controller", *flags) for _ in range(2)]
    rig.release.wait(*rig.controllers)


def write(rig, **data):
    encoded = {name.replace("_", "."): base64.b64encode(value).decode() for name, value in data.items()}
    rig.client.patch(SECRET, {"data": encoded})


def settled(rig):
    """The serial number in the Secret, if every replica presents that certificate and the API server trusts it."""
    [stored], trusted = certificates.read(secret_data(rig.client.get(SECRET))["tls.crt"]) or [None], rig.trusted()
    try:
        served = (
            {int(rig.presented(replica, trusted)["serialNumber"], 16) for replica in rig.replicas} if trusted else {}
        )
    except ssl.SSLError:
        return None
    return stored and served == {stored.serial_number} and stored.serial_number


def test_replicas_that_start_together_agree_on_one_authority(rig):
    assert eventually(lambda: settled(rig))
    assert len(certificates.read(rig.trusted().encode())) == 1


def test_a_wiped_bundle_is_published_again(rig):
    before = rig.trusted()
    for url in CONFIGURATIONS:
        hooks = [{"name": hook["name"], "clientConfig": {"caBundle": None}} for hook in rig.client.get(url)["webhooks"]]
        assert "caBundle" not in rig.client.patch(url, {"webhooks": hooks}, STRATEGIC)["webhooks"][0]["clientConfig"]
    eventually(lambda: rig.trusted() == before)
    rig.release.wait_until_enforcing()


def expired_secret(rig):
    long_ago = datetime.now(UTC) - timedelta(days=9)
    authority = certificates.new_authority(long_ago, timedelta(days=2))
    serving = certificates.issue(authority, [HOST], long_ago, timedelta(days=1))
    pems = certificates.pem(authority.certificate), certificates.pem(serving.certificate)
    write(rig, ca_crt=pems[0], ca_key=authority.key_pem, tls_crt=pems[1], tls_key=serving.key_pem)


DAMAGE = {
    "deleted": lambda rig: rig.client.delete(SECRET),
    "corrupt": lambda rig: write(rig, ca_crt=b"x", ca_key=b"x", tls_crt=b"x", tls_key=b"x"),
    "corrupt key": lambda rig: write(rig, tls_key=b"x"),
    "expired": expired_secret,
}


def test_a_damaged_secret_is_replaced_with_no_failed_request(rig):
    restart_controllers(rig, "--certificate-lifetime=30s")  # which shortens the wait for trust to spread
    with Stream(rig.kube) as stream:
        for damage in DAMAGE.values():
            before = eventually(lambda: settled(rig))
            damage(rig)
            eventually(lambda before=before: settled(rig) not in (None, False, before))
    assert stream.failures == []


@short_and_long("wanted", (1, 1, "21s"), (5, 2, "45s"))
def test_renewals_and_rotations_fail_no_request(rig, wanted):
    renewals, rotations, ca_lifetime = wanted
    restart_controllers(rig, "--certificate-lifetime=12s", f"--ca-lifetime={ca_lifetime}")
    serials, issuers, deadline = set(), set(), time.monotonic() + 200
    with Stream(rig.kube) as stream:
        while len(serials) - len(issuers) < renewals or len(issuers) <= rotations:
            assert time.monotonic() < deadline
            # The API server keeps its connections, so only new ones show that each certificate is trusted in time.
            for replica in rig.replicas:
                certificate = rig.presented(replica, eventually(rig.trusted))
                serials.add(certificate["serialNumber"])
                issuers.add(certificate["issuer"])
            time.sleep(0.1)
    print(f"\n{len(serials) - len(issuers)} renewals, {len(issuers) - 1} rotations: {stream}")
    assert stream.failures == []


def test_the_users_own_secret_is_served_and_its_authority_published(rig):
    restart_controllers(rig, "--certificates=publish")
    authority, serving = certificates.throwaway([HOST])
    ca = certificates.pem(authority.certificate)
    write(rig, ca_crt=ca, ca_key=b"", tls_crt=certificates.pem(serving.certificate), tls_key=serving.key_pem)
    eventually(lambda: settled(rig) == serving.certificate.serial_number)
    assert rig.trusted().encode() == ca
    rig.release.wait_until_enforcing()
    expiry = ("schedpolicy_certificate_expiry_timestamp_seconds", "schedpolicy-tls")
    eventually(lambda: rig.metrics(rig.replicas[0])[expiry] == serving.certificate.not_valid_after_utc.timestamp())
