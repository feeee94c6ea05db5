"""The one expression language, and the trees that hold its formulas."""
