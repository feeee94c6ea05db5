import json
from pathlib import Path

import pytest

from pimfast._errors import InputError
from pimfast._kernel import targets
from pimfast._kernel.targets import bundled_targets
from pimfast._public.analysis import load_target


def test_the_bundled_targets_load():
    names = ["ideal", "sandy-bridge", "upmem-dpu", "zen4"]
    assert [load_target(name).name for name in bundled_targets()] == names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade pimfast"),
        ({"kind": "gpu"}, "kind: expected 'cpu' or 'dpu'"),
        ({"widht": 4}, "did you mean 'width'"),
        ({"line_bytes": 48}, "line_bytes: expected a power of two"),
        ({"buffers": {"reorder": 1e9}}, "buffers.reorder: expected a whole number from 0 to 4096"),
        ({"units": {"L2": 0}}, "units.L2: expected a whole number from 1"),
        ({"units": {}}, "unknown key 'load'"),
        ({"operations": {"load": None}}, "'load' and 'store' need a cost"),
        ({"levels": {}}, "expected 1 to 8 levels"),
        ({"levels": {"a": {"size_bytes": 640}, "b": {"size_bytes": 64}, "c": {}}}, "from 704"),
        ({"measured_ratio": [2, 1]}, "the lower first"),
        ({"ordered_memory": "yes"}, "expected true or false"),
    ],
)
def test_faulty_target_files(source, change, message):
    original = Path(targets.__file__).with_name("targets") / "sandy-bridge.json"
    path = source(json.dumps(json.loads(original.read_bytes()) | change), "mine.json")
    with pytest.raises(InputError, match=message):
        load_target(str(path))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name something to analyse"),
        ("a.c --function f", "name a --target: ideal, sandy-bridge"),
        ("a.c --function f --target sandybridge", "did you mean 'sandy-bridge'?"),
        ("a.c --target ideal", "name the function to analyse with --function"),
        ("b.c --function f --target ideal", "b.c: no such C or C++ file"),
        ("a.c 100 --function f --target ideal", "the program's arguments go after --"),
        ("a.c --function f --target ideal --cost exp", "--cost exp: expected OPERATION=N"),
        ("a.c --function f --target ideal --watts 5", "--watts does not go with a source file"),
        ("a.c --function f --target zen4 --attach m.json", "--attach needs workloads"),
        ("a.c --function f --target zen4 -o m.json", "--output names the model that --attach"),
        ("a.c --function f --target upmem-dpu --cache cold", "upmem-dpu has no caches"),
        ("--target zen4 -- ./host", "zen4 is a CPU; name a source file"),
        ("a.f90 --function f --target ideal", "--function does not go with measurements"),
    ],
)
def test_usage_errors(cli, source, monkeypatch, words, message):
    monkeypatch.chdir(source("", "a.c").parent)
    done = cli("roofline", *words.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err
