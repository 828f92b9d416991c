"""Starts a run's processes, keeps them and its hosts in step, and ends it."""
