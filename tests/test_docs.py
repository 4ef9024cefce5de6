import re
import runpy
from unittest import mock

import pytest

from bayesmix.families.base import FAMILIES
from tests.cases import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.filterwarnings("error::bayesmix.ConvergenceWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_without_a_warning_from_us(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(FAMILIES):  # an example may register a family
        exec("\n".join(examples(page)), {"__name__": "example"})


def test_the_api_reference_is_up_to_date():
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == runpy.run_path(
        str(ROOT / "docs/make_api.py")
    )["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (file or page.name)).read_text(encoding="utf-8"), re.M
        )
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_quick_tests_come_from_every_folder():
    listed = [ROOT / line.partition("::")[0] for line in (ROOT / "tests/quick.txt").read_text().split()]
    assert all(file.is_file() for file in listed)
    assert {file.parent for file in listed} == {file.parent for file in (ROOT / "tests").rglob("test_*.py")}
