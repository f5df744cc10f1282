"""The docs' links lead somewhere, and the policies that they show are valid."""

import re
from pathlib import Path

import pytest
import yaml

from schedpolicy.api.names import API_VERSION
from schedpolicy.policy.analysis.validation import resource_problems
from schedpolicy.policy.objects.parse import Platform

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[cp]*/README.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_policies_and_queues_shown_are_valid():
    blocks = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    shown = [m for block in blocks if block.startswith(f"apiVersion: {API_VERSION}") for m in yaml.safe_load_all(block)]
    assert len(shown) > 2
    for manifest in shown:
        assert resource_problems(manifest, Platform()) == []
