"""The manual's pages, and running the examples in them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pimfast
from tests.conftest import ROOT

MANUAL = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(MANUAL.glob("*.md"))]
NEEDS_HARDWARE, RUN_BY_CI = "# Needs hardware: ", "# CI runs this."


class Block(NamedTuple):
    language: str
    text: str

    @property
    def is_run_here(self):
        is_marked = self.text.startswith((NEEDS_HARDWARE, RUN_BY_CI))
        return self.language in ("sh", "python") and not is_marked


def blocks_of(page):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.S | re.M)
    return [Block(*pair) for pair in found]


def example_folder(folder):
    """Set a folder up as the manual's first page says."""
    shutil.copytree(MANUAL / "tutorial", folder, ignore=lambda *_: ["system.png"])
    pimfast.demo(folder / "pimfast-demo")
    return folder


def run_blocks(blocks, folder):
    """Run blocks in their order, and return what each printed. Those in Python share names."""
    separator = "--- the next block ---"
    steps = ["import subprocess"]
    for language, text in blocks:
        in_shell = f"subprocess.run(['sh', '-ec', {text!r}], check=True)"
        steps += [text if language == "python" else in_shell, f"print({separator!r})"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-u", "-c", "\n".join(steps)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split(f"{separator}\n")[:-1]
