"""Self-contained pages about finished runs."""
