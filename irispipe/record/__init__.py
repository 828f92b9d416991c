"""Records a stream to MCAP, and replays it. `docs/record-and-replay.md` specifies the file."""
