"""The loops that count events into windows and grids."""
