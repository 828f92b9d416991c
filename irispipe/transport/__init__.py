"""Carries packets between processes: msgpack over ZeroMQ, and shared memory."""
