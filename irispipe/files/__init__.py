"""Keeps the user's files safe. Every command writes its results through this package.

Invariants:

1. A file is replaced or deleted only if irispipe wrote it, nobody has changed it since, the
   command was told to overwrite, and the file is not one of the command's inputs.
2. A file is entered in the folder's ledger before it appears under that name, so the results of a
   killed command are still known as irispipe's.
3. A result gets its final name only when it is whole.
4. Nothing is deleted until every node has started, so a refused run leaves the disk as it was.
5. One command at a time writes to a folder. The exceptions are reports, and the hosts of one run.

The modules, from the bottom up:

    rule            checks invariant 1, and changes nothing
    first_release   recognises the files of release 0.1.0, which kept no ledger
    ledger          lists what irispipe wrote
    locks           says which commands are writing to a folder
    guarded         replaces and deletes files, after checking them against the ledger
    folder          a command's side: opens the folder, and closes it or undoes everything
    claims          a node's side: reserves names, and renames results when they are whole
"""

SUMMARY, TIMELINE, TRACE = "summary.json", "timeline.json", "trace.json"
REPORT = ("report.html", "report-data")
RECORDS = (SUMMARY, TIMELINE, TRACE, *REPORT)
"""The records of a run are what its folder holds besides the nodes' results."""
LEDGER = ".irispipe"
"""The hidden folder that holds the ledger, and the locks and drafts of running commands."""
