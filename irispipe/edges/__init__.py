"""Carries packets between nodes: flow control, and links between processes."""
