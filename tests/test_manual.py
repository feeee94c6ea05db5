"""The manual's examples run, and its links lead somewhere. The tutorials have their own tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, needs_program

PAGES = [ROOT / "README.md", ROOT / "csrc/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@needs_program("cc")
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "tutorial" not in p.stem and examples(p, "(?:sh|python)")],
    ids=lambda page: page.stem,
)
def test_examples_run(page, cli, tmp_path):
    assert cli("demo", "-o", tmp_path / "pimfast-demo").status == 0
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, interpreter in {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}.items():
        script = examples(page, language)
        done = subprocess.run(
            [*interpreter, script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert bool(done.stdout) == bool(script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [
        page for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme
    ]
