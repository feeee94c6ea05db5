"""Deciding between the CPU and PIM."""
