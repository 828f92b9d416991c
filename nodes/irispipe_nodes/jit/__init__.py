"""Compiles per-event and per-pixel loops with numba."""
