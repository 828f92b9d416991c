"""The intensity-ranking image sensor of Ahlberg, Åström and Forchheimer (2018)."""
