"""Synthetic load."""
