"""Interacting visual maps (Martel, Chau, Dudek and Cook): rotation, flow and intensity."""
