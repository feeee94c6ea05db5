"""What an SDK is. Each folder here holds all that is particular to one."""
