import re

import pytest

from schedpolicy.engine.objects.resource_slices import ResourceSlice
from schedpolicy.engine.plugins.dynamic_resources.selectors import DeviceSelector
from tests.engine.devices import DRIVER, resource_slice

ATTRIBUTES = {"model": "h100", "cores": 132, "mig": True, "firmware": "1.10.0-rc.2+build", "acme.io/rack": "a"}
FIRST, SECOND = ResourceSlice.parse(resource_slice("n1", [ATTRIBUTES, ATTRIBUTES | {"model": "l4"}])).devices


def selector(text):
    """`$A` and `$C` stand for the attributes and the capacity in the driver's domain."""
    return DeviceSelector(
        text.replace("$A", f'device.attributes["{DRIVER}"]').replace("$C", f'device.capacity["{DRIVER}"]')
    )


@pytest.mark.parametrize(
    "text",
    [
        "$A.mig",
        '$A.model == "h100" && $A["cores"] > 100.5',
        '$A.model in ["a100", "h100"] && $A.model.matches("^h[0-9]+$") && $A.model.upperAscii() == "H100"',
        'device.attributes["acme.io"].rack == "a"',
        'size(device.attributes["nobody.io"]) == 0 && !has(device.capacity["nobody.io"].memory)',
        '!("nobody.io" in device.attributes) && "model" in $A',
        '$A.?missing.orValue("none") == "none" && $A[?"model"].hasValue()',
        "cel.bind(gpu, $A, gpu.mig && gpu.cores == 132)",
        'cel.bind(all, device.attributes, size(all["nobody.io"]) == 0)',
        "'.attributes[' + \"].all(\" == r'.attributes[].all(' // .map(",
        '$A.exists(name, name == "mig") && [1, 2].map(n, n * 2).all(n, n > 1) && $A.exists(name, value, name == "mig")',
        '$C.memory == quantity("16384Mi") && $C.memory != quantity("16G")',
        '$C.memory.isGreaterThan(quantity("17e9")) && $C.memory.isLessThan(quantity("1Ti"))',
        '$C.memory.add(1).sub(quantity("16Gi")).asInteger() == 1 && !quantity("1500m").isInteger()',
        'quantity("1500m").asApproximateFloat() == 1.5 && sign(quantity("-1")) == -1 && !isQuantity("1 GB")',
        '$A.firmware.isGreaterThan(semver("1.9.0")) && $A.firmware.isLessThan(semver("1.10.0-rc.10"))',
        '$A.firmware.compareTo(semver("1.10.0")) == -1 && $A.firmware == semver("1.10.0-rc.2")',
        "$A.firmware.major() == 1 && $A.firmware.minor() == 10 && $A.firmware.patch() == 0",
        '!isSemver("v1.2") && semver("v1.2", true) == semver("1.2.0")',
        "[1, 2, 2].isSorted() && [1, 2].sum() == 3 && [3, 4].max() == 4 && [5, 6].indexOf(6) == 1",
        '"a-b".indexOf("b") == 2 && "a-b".split("-") == ["a", "b"] && sets.contains([1, 2], [1])',
        "$A.missing == 1 || true",
        "!device.allowMultipleAllocations && lists.range(size($A)).all(n, n < 4) && [[1], [2]].flatten() == [1, 2]",
        'device.attributes.all(d, device.attributes[d].all(k, k.matches("^[a-z]{1,9}$")))',
        "$A.?mig.optMap(m, m).value()",
        '$A.model.replace("h", "a").split("1").join("-") == "a-00" && "%s".format([$A.model]) == "h100"',
        '[2, 1].sortBy(n, n)[0] == 1 && {"a": 1}.transformList(k, v, v) == [1] && [$A.?mig].all(m, m.hasValue())',
        f"$A.model in {[f'model-{index}' for index in range(500)] + ['h100']}",
    ],
)
def test_what_is_true(text):
    assert selector(text).verdict(FIRST) is True
    assert selector(f"!({text}\n)").verdict(FIRST) is False


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$A.missing", "missing"),
        ("device.nothing", "nothing"),
        ("$A.cores", "it gives no boolean, but int"),
        ("$A.cores / 0 == 1", "zero"),
        ('$C.memory.isLessThan(quantity("much"))', "is not a quantity"),
        ('$C.memory.isLessThan(semver("1.0.0"))', "a quantity was expected"),
        ('url("https://example.com").getHost() == ""', "url"),
        ("(", "it does not compile"),
        ("lists.range(2000000000).size() > 0", "it is too costly"),
        ("cel.bind(l, lists.range(99), l.all(a, l.all(b, l.all(c, l.all(d, a >= 0))))) || true", "it is too costly"),
        ("true" + " " * 20_000, "it is longer than"),
    ],
)
def test_what_gives_no_verdict(text, cause):
    assert re.search(cause, selector(text).verdict(FIRST))


def bound_again(first, step, times=25, last="a == a"):
    return f"cel.bind(a, {first}, " + f"cel.bind(a, {step}, " * times + last + ")" * (times + 1)


@pytest.mark.parametrize(
    "text",
    [
        bound_again("[1]", "[a, a]"),
        bound_again("[1]", "a + a"),
        bound_again("$A.model", "a + a"),
        bound_again("device", '{"x": a, "y": a}'),
        bound_again('b"x"', "a + a"),
        bound_again('"xx"', 'a.replace("x", a)', 5),
        bound_again("[1, 2]", "a.map(b, a).flatten()", 5),
        bound_again("[1, 2]", "[a.transformMap(i, v, a)[0], a]", 22),
        bound_again("2", "a * a", 5, "size(lists.range(a)) > 0"),
        bound_again("lists.range(3000)", "a + a", 3, "size(a.distinct()) > 0"),
        bound_again("lists.range(9000)", "a", 1, "sets.equivalent(a, a)"),
        'size(["x"]' + ".map(a, a + a + a + a)" * 12 + ") > 0",
        'optional.of("x")' + ".optMap(a, a + a + a + a + a + a + a + a)" * 8 + ".hasValue()",
        '"xx"' + '.replace("x", "xxxxxxxxxxxxxxxx")' * 8 + ' == ""',
        '"xx"' + '.split("").join("xxxxxxxxxxxxxxxx")' * 8 + ' == ""',
        "strings.quote(" * 28 + '"x"' + ")" * 28 + ' == ""',
        '"%x".format([' * 12 + '"x"' + "])" * 12 + ' == ""',
        r'lists.range(50).all(n, "x".matches("\\pL{200}"))',
    ],
)
def test_a_selector_whose_values_could_grow_is_never_run(text):
    assert selector(text).verdict(FIRST) == "it is too costly"


def test_a_selector_that_is_costly_on_each_device_runs_out_of_its_allowance():
    costly = selector(
        "device.attributes.all(d, lists.range(40).all(a, lists.range(100).all(b, b > -1 || b in lists.range(20))))"
    )
    assert costly.verdict(FIRST) is True
    assert "it is too costly" in [costly.verdict(FIRST) for _ in range(20)]


@pytest.mark.parametrize(
    "text",
    [
        "[1].indexOf($A.?mig) == 0",
        "[$A.?mig].indexOf(1) == 0",
        '[{"a": [$A.?mig]}].max() == 0',
        "[[1]].indexOf([$A.?mig]) == 0",
    ],
)
def test_an_optional_in_one_of_kubernetes_functions_does_not_crash_the_process(text):
    assert isinstance(selector(text).verdict(FIRST), str)


@pytest.mark.parametrize(
    "text",
    [
        '$A.model == "h100"',
        '$A["model"] == "h100"',
        '$A.model.startsWith("h")',
        '$A["mo" + "del"] == "h100"',
        'cel.bind(gpu, $A, gpu.model == "h100")',
        '$A.cores > 0 && $A.exists(name, value, value == "h100")',
    ],
)
def test_devices_share_a_verdict_only_if_the_selector_cannot_tell_them_apart(text):
    assert list(map(selector(text).verdict, (FIRST, SECOND))) == [True, False]
