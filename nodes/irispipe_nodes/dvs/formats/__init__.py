"""The readers of event files. `detect` picks one for a file."""
