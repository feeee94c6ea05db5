"""A decision as a C header."""

from pimfast._evaluate.c_function import Identifiers, c_table
from pimfast._evaluate.c_header import c_header
from pimfast._place.decision_program import DecisionProgram
from pimfast._predict.caveats import kernel_note

_DECIDE = """
struct {name}_decision {{
  int pim_wins, too_close_to_call;
  /* NaN for a side that cannot run the workload, and then pim_wins is 0. */
  double pim_us, cpu_us;
  /* The number of PIM's best configuration, or -1 if none can run. Its values follow, or 0. */
  int configuration;
{fields}}};

{tables}PIMFAST_FUNCTION struct {name}_decision {name}_decide({parameters}) {{
  struct {name}_decision decision;
  double outputs[{n_outputs}];
  {name}_compare({arguments}outputs);
  decision.pim_wins = outputs[0] != 0;
  decision.too_close_to_call = outputs[1] != 0;
  decision.pim_us = outputs[2];
  decision.cpu_us = outputs[3];
  decision.configuration = outputs[4] >= 0 ? (int)outputs[4] : -1;
{assignments}  return decision;
}}
"""
_FIXED_FIELDS = ("pim_wins", "too_close_to_call", "pim_us", "cpu_us", "configuration")
_KEYWORDS = (
    "auto break case char class const continue default delete do double else enum extern float for "
    "goto if inline int long new register restrict return short signed sizeof static struct switch "
    "template this typedef union unsigned void volatile while"
)


def decision_header(decision: DecisionProgram, name: str) -> str:
    problem, program, choices = decision.problem, decision.runner.program, decision.choices
    nest, costs, names = problem.nest, problem.costs, Identifiers()
    for taken in (*_FIXED_FIELDS, *_KEYWORDS.split()):
        names.new(taken)
    chosen = {**choices.shown_sizes(choices.values), **choices.values}
    fields = {names.new(parameter): values.tolist() for parameter, values in chosen.items()}
    inputs = [names.new(f"in_{parameter}") for parameter in program.inputs]
    decide = _DECIDE.format(
        name=name,
        fields="".join(f"  double {field};\n" for field in fields),
        tables="".join(c_table(f"{name}_all_{field}", values) for field, values in fields.items()),
        parameters=", ".join(f"double {parameter}" for parameter in inputs) or "void",
        n_outputs=len(program.outputs),
        arguments="".join(f"{parameter}, " for parameter in inputs),
        assignments="".join(
            f"  decision.{field} = decision.configuration < 0 ? 0 : "
            f"{name}_all_{field}[decision.configuration];\n"
            for field in fields
        ),
    )
    summary = [
        f"Made by pimfast. {name}_decide compares the {problem.goal.minimise} of "
        f"{decision.operations} x {', '.join(nest.regions)} on the CPU and on the platform "
        f"{costs.platform.name}, in the best of {len(choices)} configurations.",
        kernel_note(costs),
    ]
    named = {n: words for n, words in nest.categories.items() if n in (*program.inputs, *chosen)}
    return c_header(program, name, named, summary, function="compare", appendix=decide)
