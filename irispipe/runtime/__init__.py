"""Runs nodes.

A *driver* runs one node's hooks and moves packets between those hooks and the node's edges. It does
no I/O, and asks a *scheduler* whenever it has to wait. `scheduler` answers on the real clock, and
`virtual` on a simulated one.
"""
