"""Groves: classifiers that see only the order in which pixels fire."""
