"""Runs a deployment over many settings. `docs/sweeps.md` is its manual."""
