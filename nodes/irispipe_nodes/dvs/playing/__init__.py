"""Plays a recording as a source: all or part of it, once or in a loop, paced or at full speed."""
