"""Tests, then trains, one of river's classifiers on JSON lines, and prints its score."""

import importlib
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any


def new_model(name: str) -> Any:
    module, kind = name.split(".")
    make = getattr(importlib.import_module(f"river.{module}"), kind)
    return make(seed=1) if module == "forest" else make()


def accuracy(model: Any, lines: list[str], label: str) -> float:
    right = tested = 0
    for line in lines:
        row = json.loads(line)
        truth = row.pop(label)
        prediction = model.predict_one(row)
        if prediction is not None:
            tested += 1
            right += prediction == truth
        model.learn_one(row, truth)
    return right / tested


def main() -> None:
    name, label, least_seconds, file = sys.argv[1:]
    lines = Path(file).read_text().splitlines()
    new_model(name)  # Importing is not timed.
    seconds: list[float] = []
    while sum(seconds) < 3 * float(least_seconds):
        began = time.process_time()
        share = accuracy(new_model(name), lines, label)
        seconds.append(time.process_time() - began)
    rate = len(lines) / statistics.median(seconds)
    print(json.dumps({"accuracy": share, "rows_per_second": rate}))


main()
