import time

from servers import PATIENCE


def test_a_text_is_checked_and_an_event_explained(client):
    assert client.whoami().admin
    assert client.check("from e where n > $n", {"n": 1}).statements[0].tier == "filter"
    assert client.check("from e wher").errors[0].code == "H0001"
    assert client.why("from e where n > 1", {"n": 1})[0].detail["matched"] is False


def test_subscriptions_and_their_newest_results_are_found(client, subject):
    client.subscribe("first", f"from {subject}")
    client.subscribe("second", "from topic first")
    assert [it.name for it in client.search(limit=1, start=1).subscriptions] == ["first"]
    assert client.search(f"{subject} from", all_owners=True).total >= 1
    assert [it.sources for it in client.graph("first").subscriptions] == [[subject], []]
    assert client.graph(limit=1, all_owners=True).more
    client.publish_many(subject, [{"n": n} for n in range(5)])
    assert len(list(client.results("first"))) == 5
    assert [it["n"] for it in client.latest("first", 2)] == [3, 4]


def test_rejects_are_listed(client, subject):
    client.add_source(subject, time="at")
    client.publish(subject, {"at": "never"})
    deadline = time.monotonic() + PATIENCE
    while not (found := [it for it in client.rejects().rejects if it.subject == subject]):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert "never" in found[0].text
