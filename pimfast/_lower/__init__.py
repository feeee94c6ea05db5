"""Lowering: from a behaviour model, a platform and a machine to one flat program.

Take a model of `for i in range(k): push(8 * n bytes)`, and a platform on which a push takes
`50 + 0.01 * bytes` microseconds.

1. `nest` goes through the model's steps once. It gives each call its arguments as nodes of a
   `graph`, here `8 * n`, and its *path*: the guards and loops around it, here one of `k` rounds.
   `translate` makes the nodes. Equal computations share a node, and constants are folded.
2. `costs` puts the arguments into the platform's formula, which gives `50 + 0.01 * (8 * n)`.
3. `paths` adds each cost up over its path. `loops` sees that this one does not use `i`, and
   multiplies it by `k`. `terms` collects like terms, so that the total is `k * (50 + 0.08 * n)`.
4. `checks` and `capacity` add terms that are NaN if the machine cannot hold the workload, and
   zero otherwise. `bounds` drops those that a value's range settles.
5. `coefficients` writes the total as a few large sizes, each times a coefficient that small
   parameters decide. `_evaluate` keeps those in a table.
6. `program` puts the nodes in order, as the instructions that `_evaluate` runs or writes as C.

The modules that know nothing of a model, from `graph` to `program`, are in `_graph`.

If calls overlap, `timeline` and `streams` replace the sum of step 3 by jobs on clocks. For
consecutive operations, `state` says where the data is, and `account` which calls each one pays.
`conditions` lowers what the model says of valid configurations.
"""
