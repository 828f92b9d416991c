"""Nodes that write results."""
