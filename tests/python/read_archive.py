"""Reads an archive's folder with pyarrow and with DuckDB, and prints what each finds."""

import json
import sys

import duckdb
import pyarrow.dataset

folder = sys.argv[1]

events = pyarrow.dataset.dataset(f"{folder}/events", partitioning="hive").to_table()
events.validate(full=True)
results = pyarrow.dataset.dataset(f"{folder}/results", partitioning="hive").to_table()
by_pyarrow = {
    "events": [
        [
            row["source"],
            row["day"],
            row["subject"],
            row["time"],
            json.loads(row["data"])["n"],
        ]
        for row in events.select(["source", "day", "subject", "data"])
        .append_column("time", events["time"].cast("int64"))
        .sort_by("time")
        .to_pylist()
    ],
    "results": [
        [row["id"], row["causes"]]
        for row in results.select(["id", "causes"]).to_pylist()
    ],
}

database = duckdb.connect(config={"autoinstall_known_extensions": False})
by_duckdb = {
    "events": database.execute(
        """select source, day::varchar, subject, epoch_ns(time), (data->>'n')::int
           from read_parquet(?, hive_partitioning = true) order by time""",
        [f"{folder}/events/**/*.parquet"],
    ).fetchall(),
    "results": database.execute(
        "select id, causes from read_parquet(?)", [f"{folder}/results/**/*.parquet"]
    ).fetchall(),
}

print(json.dumps(by_pyarrow))
print(json.dumps(by_duckdb))
