"""A device is the same to a policy, whether a pod claims its class or requests the resource that the class serves."""

import pytest

from schedpolicy.api.claims import CLAIM, CLASS_RESOURCE, ClaimName, GivenClaims, ServingClass, class_serving_each
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.evaluation.messages import denial
from tests.policy.objects import CLASSES, bound, claiming, policy, workload

GPU, AS_CLASS = "nvidia.com/gpu", f"{CLASS_RESOURCE}gpu"
CLAIMS = {ClaimName(CLAIM, "main", "mine"): ("gpu",), ClaimName(CLAIM, "main", "other"): ("nic",)}
SERVED = GivenClaims(CLAIMS, {"gpu": ServingClass(GPU, ""), "nic": ServingClass("", "")})
NEVER = {"priority": {"min": 2_100_000_000}}


def requesting(name):
    return {"containers": [{"name": "main", "image": "pause", "resources": {"limits": {name: "1"}}}]}


WAYS = [requesting(GPU), requesting(AS_CLASS), claiming(["mine"])]
OTHERS = [requesting("example.com/fpga"), claiming(["other"]), {}]


def created(spec, *policies, claims=SERVED):
    return preview(workload(**spec), "main", bound(*policies), Cluster(CLASSES, claims=claims)).creation


@pytest.mark.parametrize("spec", WAYS + OTHERS)
@pytest.mark.parametrize("name", [GPU, AS_CLASS, "nvidia.com/*"])
@pytest.mark.parametrize("part", ["present", "absent"])
def test_a_selector_sees_every_spelling(spec, name, part):
    selected = not created(spec, policy("p", NEVER, resourceSelector={part: [name]})).admitted
    assert selected == ((spec in WAYS) == (part == "present"))


@pytest.mark.parametrize("spec", WAYS + OTHERS)
def test_a_denied_class_is_denied_in_every_spelling(spec):
    assert created(spec, policy("p", {"deviceClasses": {"denied": ["gpu"]}})).admitted == (spec in OTHERS)


def test_the_denial_names_the_resource_and_its_class():
    creation = created(requesting(GPU), policy("p", {"deviceClasses": {"allowed": ["nic"]}}))
    assert f'the device class that serves {GPU} is "gpu"' in denial(creation.review.verdict)


@pytest.mark.parametrize(("claims", "admitted"), [(SERVED, False), (GivenClaims(), True)])
def test_a_missing_claim_matters_to_a_selector_only_where_a_class_serves_its_resource(claims, admitted):
    selecting = policy("p", NEVER, resourceSelector={"present": [GPU]})
    assert created(claiming(["later"]), selecting, claims=claims).admitted == admitted


def test_a_plain_request_under_a_plain_selector_needs_no_look_up():
    assert not created(requesting(GPU), policy("p", NEVER, resourceSelector={"present": [GPU]}), claims=None).admitted


def test_of_several_classes_the_newest_serves_and_then_the_first_by_name():
    classes = {name: ServingClass(GPU, f"202{year}-01-01T00:00:00Z") for name, year in {"a": 5, "c": 6, "b": 6}.items()}
    assert class_serving_each(classes) == {GPU: "b"}
