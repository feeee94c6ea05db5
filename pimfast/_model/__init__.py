"""What all stages share: behaviour models, platforms, their files, and workloads."""
