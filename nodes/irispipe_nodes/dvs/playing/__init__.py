"""Plays a recording as a source: an excerpt, in laps, at a pace."""
