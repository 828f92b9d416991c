"""A cellular processor array: its programs, an interpreter and a fusing compiler."""
