"""Works on an SQLite database with one table of rows.

rows.py FILE make MODE | add COUNT | hold | count
"""

import os
import sqlite3
import sys
import time

database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
database.execute("pragma synchronous=off")


def meet(name):
    """Says that it is ready, and waits for the test."""
    print("ready", flush=True)
    while not os.path.exists(f"{os.environ['T']}/released-{name}"):
        time.sleep(0.01)


def add():
    database.execute("begin immediate")
    database.execute("insert into rows select count(*), randomblob(3000) from rows")
    database.execute("commit")


if sys.argv[2] == "make":
    database.execute(f"pragma journal_mode={sys.argv[3]}")
    database.execute("create table rows(number unique, filling)")
elif sys.argv[2] == "add":
    database.execute("pragma wal_autocheckpoint=50")
    database.execute("select count(*) from rows").fetchall()
    meet("add")
    for _ in range(int(sys.argv[3])):
        add()
        time.sleep(0.001)
elif sys.argv[2] == "hold":
    add()
    meet("hold")
else:
    print(*database.execute("select count(*) from rows").fetchone(), *database.execute("pragma integrity_check").fetchone())
database.close()
