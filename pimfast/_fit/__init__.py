"""Regression model trees. `fitting.fit_time` is the one way in, and it knows no SDK.

A caller hands over `Samples`, and a `Grammar` with its likely terms. Then:

1. `ladder` tries ever richer parts of that grammar, and judges each on the largest samples too.
2. `trees` grows a tree in each, along the boxes of `pieces` where samples are many.
   `leaves` chooses a leaf's terms from the `vocabulary`, and `regression` fits them.
3. `tails` decides how each leaf goes on beyond its data.
4. `fitting` repeats this without some samples, which gives the error and the intervals.
"""
