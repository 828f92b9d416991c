"""Filters: events in, fewer or moved events out."""
