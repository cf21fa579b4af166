import json
import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from servers import PATIENCE, plainly

import harken


def test_events_share_messages_and_keep_their_order(broker, client, subject):
    async def listen(plain):
        heard = await plain.subscribe(subject)
        await plain.flush()
        await plain.flush()
        async with await harken.connect_async(broker.url) as other:
            publisher = other.publisher(batch=100)
            await publisher.publish_many(subject, ({"n": n} for n in range(250)))
            await publisher.publish(subject, {"n": 250}, headers={"Kind": "last"})
            assert await publisher.flush() == 251
        return [await heard.next_msg(PATIENCE) for _ in range(4)]

    messages = plainly(broker.url, listen)
    lines = [message.data.splitlines() for message in messages]
    assert list(map(len, lines)) == [100, 100, 50, 1]
    assert [json.loads(line)["n"] for some in lines for line in some] == list(range(251))
    assert messages[-1].headers == {"Kind": "last"}


def test_an_event_leaves_without_a_flush(client, subject):
    results = client.watch("all", f"from {subject}")
    client.publisher().publish(subject, {"n": 1})
    assert results.next(PATIENCE)["n"] == 1


def test_threads_share_a_publisher_that_fills_up(client, subject):
    with client.publisher(batch=7) as publisher, ThreadPoolExecutor(3) as threads:

        def send(who):
            publisher.publish_many(subject, ({"who": who, "n": n} for n in range(1500)))

        list(threads.map(send, range(3)))
    assert publisher.acknowledged == 4500
    stored = client.export(subject).take()
    for who in range(3):
        assert [it["n"] for it in stored if it["who"] == who] == list(range(1500))


def test_events_are_made_in_the_callers_thread_and_may_use_the_client(client, subject):
    database = sqlite3.connect(":memory:")
    rows = database.execute("select 1 union select 2")
    events = ({"n": n, "tables": len(client.tables())} for (n,) in rows)
    assert client.publish_many(subject, events) == 2
    database.close()


def test_headers_are_read_and_an_id_drops_a_repeat(client, subject):
    client.subscribe("all", f"from {subject} select header('Nats-Msg-Id') as id")
    for id in ("a", "a", "b"):
        client.publish(subject, {}, headers={"Nats-Msg-Id": f"{subject}-{id}"})
    assert [it["id"] for it in client.results("all")] == [f"{subject}-a", f"{subject}-b"]


def test_an_origin_becomes_provenance(client, subject):
    results = client.watch("all", f"from {subject}")
    with client.publisher() as publisher:
        for line in (2, 3, 7):
            publisher.publish(subject, {"n": line}, origin=harken.Origin("a\n.csv", "csv", line))
    origins = [client.trace(it.id).causes[0].provenance for it in results.take(3)]
    assert [(it["file"], it["line"]) for it in origins] == [("a\ufffd.csv", n) for n in (2, 3, 7)]


def test_a_source_reads_documents_in_its_format(client, subject, tmp_path):
    added = client.add_source(subject, format="csv", time="t", lateness=2, idle=math.inf)
    assert (added.lateness, added.idle) == (timedelta(seconds=2), timedelta(0))
    assert client.declare(subject).reading == {"format": "csv"}
    results = client.watch("all", f"from {subject}")
    (tmp_path / "a.csv").write_text("t,n\n1,5\n")
    with client.publisher() as publisher:
        publisher.publish_document(subject, tmp_path / "a.csv")
        publisher.publish_document(subject, "b.csv", b"t,n\n2,6\n")
    assert [it["n"] for it in results.take(2)] == [5, 6]
    with pytest.raises(harken.ConflictError):
        client.add_source(subject, time="other")


def test_the_first_failure_ends_a_publisher(client, subject):
    publisher = client.publisher()
    publisher.publish(subject, {"n": 1})
    assert publisher.flush() == 1
    client.remove_source(subject)
    assert subject not in [source.subject for source in client.sources()]
    publisher.publish(subject, {"n": 2})
    with pytest.raises(harken.PublishError, match="no source captures it") as failed:
        publisher.flush()
    assert (failed.value.subject, failed.value.acknowledged) == (subject, 1)
    with pytest.raises(harken.PublishError):
        publisher.publish(f"{subject}_other", {"n": 3})


def test_closing_flushes_and_tells_of_a_failure_that_nobody_has_seen(broker, client, subject):
    with harken.connect(broker.url) as other:
        other.publisher().publish(subject, {"n": 1})
    assert client.count(f"from {subject}") == 1
    with pytest.raises(harken.ClosedError):
        other.publish(subject, {"n": 2})

    with pytest.raises(harken.PublishError), harken.connect(broker.url) as other:
        publisher = other.publisher()
        publisher.publish(subject, {"n": 2})
        publisher.flush()
        other.remove_source(subject)
        publisher.publish(subject, {"n": 3})


def test_what_cannot_be_sent_is_refused_at_once_and_harms_nothing(client, subject):
    circle = {}
    circle["self"] = circle
    with client.publisher() as publisher:
        for bad_subject in ("", "a.*", "a..b", "a b", "a\r\nb", "a" * 3000):
            with pytest.raises(harken.InvalidError, match="subject"):
                publisher.publish(bad_subject, {})
        for event in ("{}", [{}], {"a": object()}, {"a": "\ud800"}, circle, b" " * (17 << 20)):
            with pytest.raises(harken.InvalidError):
                publisher.publish(subject, event)
        for headers in ({"a b": "c"}, {"a": "b\r\nc: d"}, {"a": 1}):
            with pytest.raises(harken.InvalidError, match="header"):
                publisher.publish(subject, {}, headers=headers)
        with pytest.raises(harken.InvalidError, match="iterable"):
            publisher.publish_many(subject, {"n": 1})
        publisher.publish(subject, {"n": 1})
    assert publisher.acknowledged == 1
