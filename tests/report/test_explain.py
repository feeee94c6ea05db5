import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from pimfast import InputError, PimfastError, explain
from pimfast._formula.formula import Formula
from pimfast._formula.tree import ThresholdSplit
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, Parameter, Region
from tests.conftest import needs_program
from tests.models import app_of, call, database, formula, leaf, loop, synthetic_platform, when

DATABASE = """\
region DB:
    parameters, as seen in training:
        n_ranks         1 to 4
        n_elements      1000 to 1000000
        e_op            count, insert, select
        b_data_on_dpus  0 to 1
        n_tasklets      always 16  # no call depends on it

    definitions:
        n_dpus = dpus_in_ranks(n_ranks)

    set-up, once before a sequence of regions:
        dpu_alloc_ranks @ app.c:10
            n_ranks = n_ranks

    calls:
        if e_op != "insert":
            if not b_data_on_dpus:
                dpu_push_to_dpu @ app.c:20
"""


def test_pseudo_code_of_a_database():
    text = explain(database(formula("n_elements / 3.14159", "fitted", error=0.031)))
    assert text.startswith(DATABASE)
    lines = [line.strip() for line in text.splitlines()]
    assert "dpu_payload_B = 8 * align_up(ceil(n_elements / n_dpus), 64)" in lines
    assert (
        "kernel time in µs ~ n_elements / 3.142  # approximate: fitted, held-out error 3.1%"
    ) in lines
    assert lines[-3:] == [
        "in the next region:",
        'b_data_on_dpus = e_op != "insert"',
        'n_elements = unknown if e_op == "insert" else n_elements',
    ]


def test_pseudo_code_of_loops_estimates_and_notes():
    size = Formula(ThresholdSplit("n", 8, leaf(1.23456), leaf("2 * n")), "fitted")
    choice = when("i == 0", call("f", 1), otherwise=[when("i == 1", otherwise=[call("g", 2)])])
    app = app_of(
        when(formula(0.25, "fitted"), call("h", 3, payload_B=size)),
        parameters=["n"],
        repeated=(loop("i", formula("n / 3", "fitted", error=0.1), choice),),
        next_state={"n": formula("unknown")},
        cpu_times={"serial": formula("0.5 * n", "given")},
    )
    assert explain(replace(app, notes=("n never varied.",))).split("calls:\n")[1] == (
        """\
        with probability 0.25:  # approximate: fitted
            h @ app.c:3
                payload_B ~  # approximate: fitted
                    if n <= 8: 1.235
                    if n > 8: 2 * n
        for each repetition:
            for i in range(n / 3):  # approximate: fitted, held-out error 10.0%
                if i == 0:
                    f @ app.c:1
                elif i == 1:
                    no calls
                else:
                    g @ app.c:2

    in the next region:
        n is not determined

    microseconds on the CPU:
        serial ~ 0.5 * n  # approximate: given

notes:
    - n never varied.
"""
    )


def test_a_guard_that_is_a_tree_gets_a_name():
    chance = Formula(ThresholdSplit("n", 8, leaf(0.5), leaf(1)), "fitted")
    app = app_of(when(chance, call("f", 1)))
    assert [line.strip() for line in explain(app).splitlines()[-5:-1]] == [
        "chance ~  # approximate: fitted",
        "if n <= 8: 0.5",
        "if n > 8: 1",
        "with probability chance:",
    ]
    dot = explain(app, format="dot")
    assert "p1 ~ 0.5 if n &lt;= 8 else 1" in dot
    assert "with probability 1 - p1" in dot


def hostile_model(name):
    step = Call("dpu_launch", site=name, arguments={"n": formula(1)})
    return BehaviourModel({name: Region(name, {name: Parameter()}, before=(step,))}, (name,))


def test_control_characters_never_reach_the_terminal():
    text = explain(hostile_model("a\x1b[2Jb"))
    assert "\x1b" not in text
    assert "dpu_launch @ a\\x1b[2Jb" in text


@needs_program("dot")
@pytest.mark.parametrize("name", ['a"];x[URL="y', "<script>&lt;</script>", "a\\N\\", "größe"])
def test_names_stay_plain_text_in_drawings(name):
    svg = ElementTree.fromstring(explain(hostile_model(name), format="svg"))
    texts = [element.text for element in svg.iterfind(".//{*}text")]
    assert name in texts
    assert f"dpu_launch @ {name}" in texts
    assert len(svg.findall(".//{*}g[@class='node']")) == 3


def test_svg_without_graphviz_says_what_to_install(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(PimfastError, match="SVG needs Graphviz"):
        explain(database(), format="svg")


def test_one_region_of_several():
    app = BehaviourModel({**database().regions, **app_of(call("f", 1)).regions})
    assert explain(app, format="dot").count("subgraph") == 2
    assert explain(app, region="DB") == explain(database())
    with pytest.raises(InputError, match="unknown format 'png'; choose from dot, svg, text"):
        explain(app, format="png")


def test_the_command_takes_the_format_from_the_output(cli, tmp_path):
    database().save(model := tmp_path / "app.json")
    assert cli("explain", model).out == explain(database())
    assert cli("explain", model, "-o", tmp_path / "app.dot").status == 0
    assert (tmp_path / "app.dot").read_text() == explain(database(), format="dot")
    for flag, remedy in (("-o", "drawn as .svg or .dot"), ("--plot", "--plot draws a platform")):
        refused = cli("explain", model, flag, tmp_path / "app.png")
        assert refused.status == 2
        assert remedy in refused.err


def test_a_platform_is_described_and_drawn(cli, tmp_path):
    synthetic_platform().save(platform := tmp_path / "platform.json")
    calls = tmp_path / "calls.csv"
    calls.write_text("call,n_dpus,n_ranks,latency_us\ndpu_launch,64,1,50\ndpu_launch,128,2,55\n")
    done = cli("explain", platform, "--plot", tmp_path / "fit.svg", "--measurements", calls)
    assert "50 + 2 * n_ranks" in done.out
    assert "dpu_launch" in (tmp_path / "fit.svg").read_text()
    assert "dpu_push_to_dpu" in cli("explain", "default").out
    assert "a platform has no automaton" in cli("explain", platform, "--format", "dot").err
