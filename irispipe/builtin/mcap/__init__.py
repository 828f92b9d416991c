"""Records a stream in an MCAP file, and replays it."""
