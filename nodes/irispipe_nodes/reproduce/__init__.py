"""Commands that remake the papers' figures and tables."""
