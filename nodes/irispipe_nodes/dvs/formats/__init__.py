"""One decoder per file format, behind `irispipe_nodes.dvs.recording`."""
