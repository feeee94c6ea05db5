"""The comparisons behind `validate`."""
