"""Keeps an interpreter busy in SQLite, JSON and zlib for a number of seconds of CPU time."""

import json
import sqlite3
import sys
import time
import zlib

while time.process_time() < float(sys.argv[1]):
    database = sqlite3.connect(":memory:")
    database.execute("create table t(a, b)")
    values = ((number, str(number * 7919 % 10007)) for number in range(20000))
    database.executemany("insert into t values(?, ?)", values)
    rows = database.execute("select b, count(*) from t group by b order by 2").fetchall()
    for _ in range(3):
        text = json.dumps([{"row": row} for row in rows])
        json.loads(text)
        zlib.compress(text.encode())
