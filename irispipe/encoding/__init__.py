"""Payloads and settings as msgpack. Nothing is pickled."""
