"""Prints the original bytes and the provenance of each event in an archive's folder."""

import json
import sys

import pyarrow.dataset

events = pyarrow.dataset.dataset(f"{sys.argv[1]}/events").to_table()
in_order = events.sort_by([("position", "ascending"), ("index", "ascending")])
for row in in_order.select(["original", "provenance"]).to_pylist():
    original = row["original"] and row["original"].decode("latin1")
    print(
        json.dumps({"original": original, "provenance": json.loads(row["provenance"])})
    )
