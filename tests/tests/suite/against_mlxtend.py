"""Holds harken's itemsets and rules to mlxtend's, in each position of a window of rows."""

import json
import math
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas
from mlxtend.frequent_patterns import apriori, association_rules
from mlxtend.preprocessing import TransactionEncoder

SUPPORT = 0.01
# mlxtend divides rounded supports, and may put a confidence of exactly a half just below it.
CONFIDENCE = 0.5 - 1e-12
MEASURES = ["support", "confidence", "lift"]


def lines(file: str) -> Iterator[Any]:
    return map(json.loads, Path(file).read_text().splitlines())


def compare(
    window: pandas.DataFrame, itemsets: Iterator[Any], rules: Iterator[Any]
) -> None:
    frequent = apriori(window, min_support=SUPPORT, use_colnames=True)
    expected = {
        row.itemsets: (round(row.support * len(window)), row.support)
        for row in frequent.itertuples()
    }
    found = {
        frozenset(it["items"]): (it["count"], it["support"])
        for it in islice(itemsets, len(expected))
    }
    assert found == expected, set(found.items()) ^ set(expected.items())

    theirs = association_rules(frequent, len(window), min_threshold=CONFIDENCE)
    ours = {
        (frozenset(it["if"]), frozenset(it["then"])): it
        for it in islice(rules, len(theirs))
    }
    for rule in theirs.to_dict("records"):
        own = ours[rule["antecedents"], rule["consequents"]]
        assert all(math.isclose(own[it], rule[it]) for it in MEASURES), (own, rule)


def main() -> None:
    rows, slide = map(int, sys.argv[1:3])
    baskets = [event["items"] for event in lines(sys.argv[3])]
    itemsets, rules = ((it["data"] for it in lines(file)) for file in sys.argv[4:6])
    encoder = TransactionEncoder()
    table = pandas.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)
    starts = range(0, len(baskets) - rows + 1, slide)
    for start in starts:
        compare(table.iloc[start : start + rows], itemsets, rules)
    assert next(itemsets, None) is None and next(rules, None) is None
    print(len(starts), "windows agree")


main()
