"""The framework's own nodes: to and from Python, ZeroMQ and MCAP files."""
