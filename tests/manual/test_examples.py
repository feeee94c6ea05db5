"""Every example of the manual and of the docstrings runs, or says that it needs hardware."""

import ast
import doctest
import inspect
import re
import shlex
import shutil
from importlib import metadata

import pytest

import pimfast
from pimfast._cli.main import COMMANDS, build_parser
from tests.conftest import ROOT, needs_program
from tests.manual.pages import (
    MANUAL,
    NEEDS_HARDWARE,
    PAGES,
    RUN_BY_CI,
    blocks_of,
    example_folder,
    run_blocks,
)

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
PUBLIC = [getattr(pimfast, name) for name in pimfast.__all__]
# The tutorial has its own tests, which also check its results.
GUIDES = [p for p in PAGES if p.stem != "tutorial" and any(b.is_run_here for b in blocks_of(p))]


@pytest.mark.slow
@needs_program("clang")
@needs_program("make")
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_examples_of_a_page_run(page, tmp_path):
    blocks = [block for block in blocks_of(page) if block.is_run_here]
    script = "".join(block.text for block in blocks)
    has_nvcc = shutil.which("nvcc") or list(metadata.distributions(name="nvidia-cuda-nvcc"))
    if ("nvcc" in script and not has_nvcc) or (".svg" in script and not shutil.which("dot")):
        pytest.skip("nvcc or Graphviz is not installed")
    printed = run_blocks(blocks, folder := example_folder(tmp_path / "copy"))
    for block, output in zip(blocks, printed, strict=True):
        assert output or not re.search(r"^print\(", block.text, re.M), block.text
    for picture in re.findall(r"[\w-]+\.png", script):
        assert (folder / picture).read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@needs_program("clang")
@needs_program("make")
@pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
def test_the_examples_of_the_docstrings_give_their_results(tmp_path, monkeypatch):
    monkeypatch.chdir(example_folder(tmp_path / "copy"))
    runner, parser = doctest.DocTestRunner(verbose=False), doctest.DocTestParser()
    for public in (pimfast, *PUBLIC):
        names = {"pimfast": pimfast}
        runner.run(parser.get_doctest(public.__doc__, names, public.__name__, None, None))
    assert runner.failures == 0
    assert runner.tries == sum(b.text.count(">>> ") for b in BLOCKS if b.language == "pycon")


def test_no_block_escapes_these_tests():
    assert {block.language for block in BLOCKS} <= {"sh", "python", "pycon", "text", "json"}
    assert all(b.language != "pycon" for p in PAGES if p.stem != "api" for b in blocks_of(p))
    for page in (page for page in PAGES if page.stem != "commands"):
        assert not [b for b in blocks_of(page) if b.language == "text" and "pimfast " in b.text]
        prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.S | re.M)
        assert not re.findall(r"\n\n {4}\S.*", prose), "an indented block has no language"


def test_the_blocks_that_ci_runs_are_in_its_scripts():
    scripts = "".join((ROOT / name).read_text() for name in (".ci/run", ".ci/check-installation"))
    lines = [line for b in BLOCKS if b.text.startswith(RUN_BY_CI) for line in b.text.splitlines()]
    commands = [command for line in lines if (command := line.partition("#")[0].strip())]
    assert commands
    assert [command for command in commands if command not in scripts] == []


def test_the_examples_that_need_hardware_are_well_formed():
    blocks = [block for block in BLOCKS if block.text.startswith(NEEDS_HARDWARE)]
    lines = [line for b in blocks if b.language == "sh" for line in b.text.splitlines()]
    parser = build_parser(list(COMMANDS))
    for line in (line for line in lines if line.startswith("pimfast ")):
        unknown = parser.parse_known_args(shlex.split(line, comments=True)[1:])[1]
        assert [word for word in unknown if word.startswith("-")] == [], line
    trees = [ast.parse(block.text) for block in blocks if block.language == "python"]
    for call in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)):
        keywords = {keyword.arg: None for keyword in call.keywords}
        inspect.signature(getattr(pimfast, call.func.attr)).bind(*call.args, **keywords)


def test_each_function_and_each_command_is_in_an_example():
    guides = [page for page in MANUAL.glob("*.md") if page.stem not in ("api", "commands")]
    code = "".join(b.text for p in guides for b in blocks_of(p) if b.language in ("sh", "python"))
    functions = [public.__name__ for public in PUBLIC if inspect.isfunction(public)]
    called = [*functions, "Predictor", "Placer", "RegressionModelTree"]
    assert [name for name in called if f"pimfast.{name}(" not in code] == []
    assert [name for name in COMMANDS if not re.search(rf"^pimfast {name}\b", code, re.M)] == []
