"""Drives nodes: flow control, scheduling and process supervision."""
