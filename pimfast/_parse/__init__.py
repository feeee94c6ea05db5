"""Reading logs and tables into columns."""
