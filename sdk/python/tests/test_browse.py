import itertools

import pytest
from servers import until

import harken


def test_a_query_is_checked_and_an_event_explained(client, subject):
    assert client.whoami() == harken.Standing(owner=client.owner, policy=False, admin=True)
    query = f"from {subject} where n > $least"
    (outline,) = client.check(query, {"least": 5}, name="big").statements
    assert (outline.name, outline.tier, outline.sources) == ("big", "filter", [subject])
    (problem,) = client.check("from e wher n").errors
    assert (problem.column, problem.length) == (8, 4)

    client.subscribe("big", query, {"least": 5})
    (passing,), (failing,) = (client.why({"n": n}, name="big", at="2026-01-01") for n in (7, 3))
    assert (passing.detail["matched"], failing.detail["matched"]) == (True, False)
    assert "n is 7" in client.why({"n": 7}, query=query, parameters={"least": 9})[0].text
    with pytest.raises(harken.InvalidError):
        client.why({})


def test_subscriptions_are_searched_and_drawn(client, subject):
    client.subscribe("first", f"from {subject}")
    client.subscribe("second", "from topic first")
    found = client.search(skip=1)
    assert (found.total, [it.name for it in found.subscriptions]) == (2, ["first"])
    assert client.search(f"first {subject}", all_owners=True).total == 1
    for graph in (client.graph("first"), client.graph(f"{client.owner}.first", all_owners=True)):
        reads = {it.name: it.sources + it.topics for it in graph.subscriptions}
        assert reads == {"first": [subject], "second": [f"{client.owner}.first"]}


def test_the_newest_results_and_rejects_are_listed(client, subject):
    client.subscribe("all", f"from {subject}")
    client.publish_many(subject, [*({"n": n} for n in range(5)), *itertools.repeat(b"{oops}", 60)])
    stored = client.results("all").take()
    assert client.latest("all", 2).take() == stored[3:]
    until(lambda: sum(it.subject == subject for it in client.rejects()) == 60)
    assert client.rejects().next().text == "{oops}"
