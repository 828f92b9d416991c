"""The user's files. `rule` says what may be replaced, and every command goes through it."""

SUMMARY, TIMELINE, TRACE = "summary.json", "timeline.json", "trace.json"
REPORT = ("report.html", "report-data")
RECORDS = (SUMMARY, TIMELINE, TRACE, *REPORT)
"""What a run's folder holds besides its nodes' results."""
LEDGER = ".irispipe"
"""The hidden folder that lists what irispipe wrote beside it."""
