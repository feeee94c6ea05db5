"""The classes and functions that users call. They check their input, and may use every stage."""
