import pytest
from servers import PATIENCE

import harken


def test_a_table_is_put_changed_and_removed(client, subject):
    rows = ({"id": n, "pad": "x" * 1000} for n in range(1500))
    assert client.put_table("known", rows, key="id").rows == 1500
    assert client.set_row("known", {"id": -1}).rows == 1501
    assert client.remove_row("known", 0).rows == 1500
    client.subscribe("seen", f"from {subject} where id in table known")
    client.publish_many(subject, [{"id": n} for n in (-1, 0, 1499, 1500)])
    assert [it["id"] for it in client.results("seen")] == [-1, 1499]
    with pytest.raises(harken.ConflictError):
        client.remove_table("known")
    client.unsubscribe("seen")
    client.remove_table("known")
    assert client.tables() == []


def test_a_model_is_declared_shown_and_removed(client):
    assert client.apply('model tennis = naive_bayes(label = "play");').declared == 1
    assert [(it.name, it.kind, it.type) for it in client.models()] == [
        ("tennis", "model", "naive_bayes")
    ]
    assert client.model("tennis").detail.parameters["label"] == "play"
    client.remove_model("tennis")
    assert client.models() == []


def test_costs_and_quotas(client, subject):
    client.subscribe("sums", f"from {subject} window sliding 1h by k select k, count()")
    client.publish_many(subject, [{"k": k} for k in range(5)])
    assert len(client.results("sums").take()) == 5
    assert [(it.name, it.share) for it in client.top().subscriptions] == [("sums", 1.0)]
    assert client.owner in [it.owner for it in client.top_all(1000).subscriptions]
    assert client.subscription("sums").holding.text

    client.set_quota(client.owner, subscriptions=1)
    client.set_quota(None, fresh=10_000)
    with pytest.raises(harken.RefusedError, match="quota"):
        client.subscribe("more", f"from {subject}")
    quotas = {it.owner: it for it in client.quotas()}
    assert quotas[None].limits == harken.Limits(fresh=10_000)
    assert quotas[client.owner].limits == harken.Limits(subscriptions=1, fresh=10_000)
    assert quotas[client.owner].used.subscriptions == 1
    client.remove_quota(None)
    client.remove_quota(client.owner)
    client.subscribe("more", f"from {subject}")


def test_the_audit_stream_is_written_and_read(client, subject):
    client.subscribe("all", f"from {subject}")
    client.audit("report.sent", {"pages": 3})
    entries = client.audit_entries(owner=client.owner).take()
    assert ("change", "subscribe") in [(it.kind, it.verb) for it in entries]
    (own,) = client.audit_entries(owner=client.owner, kind="client")
    assert (own.verb, own.detail) == ("report.sent", {"pages": 3})
    assert client.audit_entries(owner=client.owner, until="2020-01-01").take() == []


def test_a_question_reaches_the_subject_that_the_gateway_reads(client):
    asked = client.watch("asked", f"from gateway.{client.owner}.ask.suspects")
    client.ask_gateway("suspects", {"id": "q1", "keys": ["a"]})
    assert asked.next(PATIENCE).data == {"id": "q1", "keys": ["a"]}


def test_status_and_any_verb(client):
    status = client.status()
    assert status.epoch >= 1 and status.shards[0].shard == 0
    assert client.request("ping") == {"instance": client.ping()}
    with pytest.raises(harken.RefusedError) as refused:
        client.request("show", nome="x")
    assert refused.value.code == "bad_request"
    with pytest.raises(harken.RefusedError) as refused:
        client.subscribe("huge", " " * (17 << 20))
    assert refused.value.code == "too_large"
