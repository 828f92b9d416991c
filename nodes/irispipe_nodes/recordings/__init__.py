"""The file formats of event recordings. `dvs.recording.Recording` reads them all."""
