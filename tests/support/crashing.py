"""`crashing.py before|after|full N ARGUMENTS` is `terret ARGUMENTS`, killed at its Nth journal commit.

With `full`, the journal's disk is full from that commit on.
"""

import os
import signal
import sqlite3
import sys

from terret.cli.main import main

when, target, *arguments = sys.argv[1:]
commits = 0


class Doomed(sqlite3.Connection):
    def execute(self, statement, *values):
        global commits
        commits += statement == "COMMIT"
        due = statement == "COMMIT" and commits >= int(target)
        if due and when == "full":
            raise sqlite3.OperationalError("database or disk is full")
        cursor = None if due and when == "before" else super().execute(statement, *values)
        if due:
            os.kill(os.getpid(), signal.SIGKILL)
        return cursor


connect = sqlite3.connect
sqlite3.connect = lambda path, **options: connect(
    path, **options, factory=Doomed if str(path).endswith("journal.db") else sqlite3.Connection
)
sys.exit(main(arguments))
