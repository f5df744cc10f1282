"""The released fields of the custom resources and of the chart's values."""

import json

import pytest
import yaml

from schedpolicy.sandbox.release import CHART
from tests.chart.test_rendering import render
from tests.compatibility.record import RELEASED, assert_kept, schema_fields


def definition_lines(definition):
    spec, names = definition["spec"], definition["spec"]["names"]
    yield f"{names['kind']}: {spec['scope']}"
    yield from (f"{names['kind']}: is called {name}" for name in (names["plural"], *names.get("shortNames", ())))
    for version in (version for version in spec["versions"] if version["served"]):
        yield f"{names['kind']}: is served as {spec['group']}/{version['name']}"
        yield from schema_fields(version["schema"]["openAPIV3Schema"], names["kind"])


def test_the_fields_of_the_custom_resources(cli):
    assert_kept(
        "crds", (line for each in yaml.load_all(cli("crds").out, yaml.CSafeLoader) for line in definition_lines(each))
    )


def test_released_objects_are_valid(cli):
    """Each on its own: together, the policies would conflict."""
    objects = list(yaml.safe_load_all((RELEASED / "objects.yaml").read_text()))
    assert len({each["kind"] for each in objects}) == 4
    for each in objects:
        ran = cli("check stored.yaml", stored=[each])
        assert ran.code == 0, ran.out + ran.err


def test_the_fields_of_the_chart_values():
    schema = json.loads((CHART / "values.schema.json").read_text())
    parts = {"values": schema, **schema["definitions"]}
    assert_kept("values", (line for name, part in parts.items() for line in schema_fields(part, name)))


@pytest.mark.parametrize("name", ["values-default", "values-changed"])
def test_released_values_render(name):
    """Helm checks them against the schema first."""
    rendered = render(yaml.safe_load((RELEASED / f"{name}.yaml").read_text()))
    assert_kept(f"{name}-objects", (f"{kind}/{name}" for kind, name in rendered))
