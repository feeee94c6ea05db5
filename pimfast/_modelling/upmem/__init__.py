"""What `pimfast model` does for UPMEM alone."""
