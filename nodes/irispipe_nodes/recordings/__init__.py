"""The writers of event files, and the commands `info` and `convert`."""
