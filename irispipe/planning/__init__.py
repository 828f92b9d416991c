"""Turns a deployment into a checked plan: it is read, then wired, then placed."""
