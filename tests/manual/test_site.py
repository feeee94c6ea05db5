"""The manual's links lead somewhere, its references are up to date, and it builds into a site."""

import json
import operator
import re
import subprocess
import sys

import pytest

import pimfast
from pimfast._cli.main import COMMANDS
from tests.conftest import ROOT
from tests.manual.pages import MANUAL, PAGES
from tools import reference


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "csrc/README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page for page in MANUAL.glob("*.md") if f"(docs/{page.name})" not in readme]


def test_the_source_names_only_pages_that_exist():
    folders = (ROOT / name for name in ("pimfast", "bench", "tools", "tests"))
    files = [f for folder in folders for kind in ("py", "toml") for f in folder.rglob(f"*.{kind}")]
    named = {name for file in files for name in re.findall(r"docs/(\w+\.md)", file.read_text())}
    assert named <= {page.name for page in PAGES}


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_references_are_up_to_date(name):
    assert (MANUAL / name).read_text() == reference.PAGES[name](), "run `make docs`"


def test_every_command_is_a_public_function():
    assert list(reference.COUNTERPARTS) == list(COMMANDS)
    for _, functions in reference.COUNTERPARTS.values():
        assert all(callable(operator.attrgetter(name)(pimfast)) for name in functions.split())


@pytest.mark.slow
def test_the_site_builds_without_warnings_and_can_be_searched(tmp_path):
    pytest.importorskip("mkdocs")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    entries = json.loads((tmp_path / "search/search_index.json").read_text())["docs"]
    assert "modelling.html#host-time" in {entry["location"] for entry in entries}
