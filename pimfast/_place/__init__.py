"""Deciding between the CPU and PIM, for one workload, a batch or a sequence.

Take `place(app, {"n": 1e9}, cpu="n / 100", operations=10)`, for a model of a set's size and `n`.

1. `times` turns the text `n / 100` into a formula. `offload_costs` puts it into a copy of the
   model, beside the kernel times, and lowers that copy.
2. `problem` holds the result. `n` has one value and is fixed. The size of the set is missing, so
   `configurations` lists its candidates, one for each number of groups. A `Problem` gives, as
   graph nodes, what one operation costs on each side, and which configurations the model allows.
3. `repetition` turns the cost of one operation into that of ten. The first pays for the set-up,
   and later ones may find their data on the device.
4. `decision_program` builds one flat program from those nodes. It loops over the configurations,
   keeps the cheapest, and compares that with the CPU.
5. `place` runs the program on one row, and `caveats` says what the answer rests on.

The rest reuses these steps. `placer` runs the program on batches, and `c_export` writes it as C.
`variations` runs it on workloads around a given one, for `break_even`, `decision_map` and the
`system` view. `devices` compares several placements. A `sequence` may change sides between its
operations, so `routes` searches over the costs of step 2 instead.
"""
