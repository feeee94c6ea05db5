"""Learning a behaviour model from traces. docs/architecture.md has the steps.

The source uses these words:

- A *phase* is set-up, before the first repetition, repeated, after the last, or teardown. Each is
  learnt apart, and a *stretch* is the calls of one run in one phase.
- A *scope* is a place in the loop nest, as a table. It has a row for each time that training
  reached it, with the parameters and loop indices there.
- A *target* is the value wanted in each row of a scope: a count, a guard or an argument.
- A *finding* is an expression that gives every value of a target, and a *rival* is another that is
  about as short and fits too. A target's *fit* is its finding, or else an estimate.
- A *part* is a quantity or comparison within a finding. Later formulas may use it cheaply, as
  programs reuse variables. The search builds from *atoms*: parameters, indices and parts.
- A *hint* is a formula that the host's code suggests. Its *holes* are values that could not be
  followed to a parameter. An *outline* has the code's calls, loops and branches.
- A *probe* is a workload that was not run, and serves to tell rivals apart.
- A *reading* is one way to see a cycle of call sites as a loop. To *glance* at one is to learn it
  with a quick search only, in order to compare it with others.
- A *role* is one of the kinds of call that a helper function's single site makes. In `fits.py`, it
  is what a formula is for.

Cost is the length of a description. Beside the costs that the manual gives, a part costs 4, another
copy of a site 4, a hole 1, and giving up the order of calls 110. A whole constant costs 1 for a
power of two, and 1 more for each factor of 3 in its odd part. A formula that costs more than 10 is
accepted only if it is clearly shorter than the table of values that it stands for.

When half of a region's effort is spent, unusual readings and the deepest search stop. When all is
spent, only the likeliest reading is tried, and at one and a half times nothing is searched.
"""
