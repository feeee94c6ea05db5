"""The UPMEM SDK: its description, and its machines."""
