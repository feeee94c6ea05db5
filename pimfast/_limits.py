"""Bounds on a model, far above real use, so that a damaged file is refused quickly."""

MAX_MODEL_FILE_B = 256 * 2**20
MAX_FORMULA_CHARACTERS = 50_000
MAX_FORMULA_DEPTH = 150
MAX_TREE_DEPTH = 64
MAX_BLOCK_DEPTH = 100
MAX_LOOP_DEPTH = 16
MAX_EXACT_INTEGER = 2**53
MAX_PROGRAM_VALUES = 200_000
# Iterations of loops that use their index, nested counts multiplied. Other loops have no limit.
MAX_LOOP_ITERATIONS = 2**30
MAX_LISTED_STEPS = 10**8
MAX_TALLIED_ITERATIONS = 2**24


# The steps of one `repeat` in a formula. It equals kMaxTableSize in csrc/evaluate/program.hpp.
MAX_FOLD_STEPS = 2**20
