"""Live feeds: cameras and network streams, which can't be paused."""
