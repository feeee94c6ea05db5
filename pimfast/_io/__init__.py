"""Plumbing that knows nothing of models: files, programs, units, tables and figures."""
