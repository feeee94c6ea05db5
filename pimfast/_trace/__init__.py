"""Building and running applications so that their SDK calls are recorded."""
