"""Dynamic vision sensors: their events, recordings and windows."""
