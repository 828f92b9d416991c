"""The built-in nodes, their payload types and their algorithms."""
