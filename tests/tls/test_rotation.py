"""The certificate Secret through simulated years."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from schedpolicy.tls import certificates
from schedpolicy.tls.rotation import Plan, next_secret

PLAN = Plan(["webhook.example.svc", "127.0.0.1"], timedelta(days=90), timedelta(days=365))
START = datetime(2030, 1, 1, tzinfo=UTC)


class World:
    """A controller, a webhook that keeps its last valid certificate, and what the API server trusts."""

    def __init__(self):
        self.now, self.data, self.published, self.served = START, {}, {}, None
        self.step()

    def step(self, plan=PLAN, **elapsed):
        self.now += timedelta(**elapsed)
        self.data = next_secret(self.data, self.published, plan, self.now)
        self.served = next(iter(certificates.read(self.data["tls.crt"])), self.served)
        self.published = {ca: self.published.get(ca, self.now) for ca in certificates.read(self.data["ca.crt"])}

    def trusted_since(self):
        return next(since for ca, since in self.published.items() if certificates.issued_by(self.served, ca))


def test_what_is_served_is_always_trusted_beforehand_and_far_from_its_end():
    rng, world, served, most = random.Random(1), World(), set(), 0
    for _ in range(1500):
        if rng.random() < 0.003:
            world.data = rng.choice([{}, world.data | {"ca.key": b"x"}, world.data | {"ca.crt": b"x"}])
        world.step(seconds=rng.choice([1, 5, 3 * 24 * 3600]))
        assert world.trusted_since() == START or world.trusted_since() + PLAN.propagation <= world.now
        assert world.served.not_valid_after_utc - world.now > timedelta(days=20)
        served.add(world.served)
        most = max(most, len(world.published))
    assert len({certificate.issuer for certificate in served}) > 4
    assert len(served) > 20
    assert most <= 3


def test_a_sound_secret_is_left_as_it_is():
    world = World()
    before = world.data
    world.step(days=59)
    assert world.data == before
    world.step(days=2)
    assert {name for name in before if world.data[name] != before[name]} == {"tls.crt", "tls.key"}


def test_the_old_authority_stays_for_replicas_that_are_behind_and_then_goes():
    world = World()
    world.data = {}
    counts = []
    for elapsed in ({"seconds": 1}, {"seconds": 10}, {"hours": 23}, {"hours": 2}):
        world.step(**elapsed)
        counts.append(len(world.published))
    assert counts == [2, 2, 2, 1]


@pytest.mark.parametrize("days", [100, 400, -10])
def test_a_secret_that_is_not_valid_now_recovers(days):
    world = World()
    world.step(days=days)
    world.step(seconds=10)
    assert world.served.not_valid_before_utc < world.now < world.served.not_valid_after_utc
    assert world.trusted_since()


def test_a_new_host_gets_a_new_certificate():
    world = World()
    world.step(Plan(["other.example.com"], PLAN.lifetime, PLAN.ca_lifetime))
    assert certificates.serves(world.served, ["other.example.com"])
    assert not certificates.serves(world.served, PLAN.hosts)
