"""Tracing an SDK of which pimfast has only a description."""
