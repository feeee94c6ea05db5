"""Choosing runs, learning from them and trying to refute the result, until no doubt is left."""
