"""The types that all stages share: formulas, trees, behaviour models and platforms."""
