import gc
import math
from datetime import timedelta

import pytest
from servers import until

import harken
from harken import _job


def history(subject, count, padding=0):
    for n in range(count):
        time = f"2020-01-01T00:{n // 60:02}:{n % 60:02}.000000001Z"
        yield harken.Envelope(subject, time, {"n": n, "pad": "é" * padding}, {"Via": "test"})


def is_running(client, name):
    try:
        client.request("keep", job=name)
    except harken.RefusedError:
        return False
    return True


def test_an_export_gives_back_what_was_imported_over_many_pages(client, subject):
    events = list(history(subject, 5, padding=100_000))
    assert client.import_events(reversed(events)) == harken.Imported(events=5, repeated=False)
    exported = client.export(subject)
    assert exported.take() == events
    assert exported.count == 5 and exported.progress[0] == exported.progress[1] > 0
    part = client.export(subject, since=events[2].timestamp, until=events[4].timestamp)
    assert client.import_events(part, subject=f"{subject}_copy").events == 2


def test_an_import_is_not_repeated_unless_asked_and_names_a_bad_event(client, subject):
    client.import_events(history(subject, 3))
    assert client.import_events(history(subject, 3)).repeated
    assert client.import_events(history(subject, 3), again=True).events == 3
    with pytest.raises(harken.InvalidError, match="event 2: it has no `at`"):
        client.import_events([{"at": "2020-01-01"}, {}], subject=subject, time="at")
    assert client.count(f"from {subject}") == 6


def test_a_backtest_takes_parameters_bounds_and_a_long_script(client, subject):
    client.import_events(history(subject, 10))
    query = f"from {subject} where n >= $least select n"
    found = client.query(query, {"least": 3}, until="2020-01-01 00:00:06")
    assert [it.data for it in found] == [{"n": 3}, {"n": 4}, {"n": 5}]
    script = "".join(f"subscription s{n} = from {subject} where n = {n};\n" for n in range(8, 200))
    topics = [it.subject for it in client.query(script)]
    assert topics == [f"topics.{client.owner}.s8", f"topics.{client.owner}.s9"]
    silent = client.query(f"from {subject}_silent")
    assert silent.take() == [] and f"{subject}_silent" in silent.remarks[0]
    with pytest.raises(harken.QueryError):
        client.count("from")


def test_a_job_is_kept_alive_and_ends_with_its_handle(broker, client, subject, monkeypatch):
    client.import_events(history(subject, 8, padding=100_000))
    closed, dropped = client.export(subject), client.export(subject)
    names = [it._twin._job._name for it in (closed, dropped)]
    assert all(is_running(client, name) for name in names)
    closed.close()
    del dropped
    until(lambda: gc.collect() >= 0 and not any(is_running(client, name) for name in names))

    monkeypatch.setattr(_job, "_KEEP_INTERVAL", 0.01)
    with harken.connect(broker.url, owner=client.owner) as other:
        unread = other.export(subject)
        traffic = other._twin._api.link._session.nats.stats
        before = traffic["in_msgs"]
        until(lambda: traffic["in_msgs"] > before + 2)
    assert not is_running(client, unread._twin._job._name)
    with pytest.raises(harken.ClosedError):
        unread.take()


def test_a_job_that_lost_a_page_never_seems_complete(client, subject):
    client.import_events(history(subject, 8, padding=100_000))
    export = client.export(subject)
    client.request("cancel", job=export._twin._job._name)
    with pytest.raises(harken.RefusedError):
        export.take()
    with pytest.raises(harken.UnansweredError, match="an earlier page was lost"):
        export.take()


def test_a_trace_goes_through_topics(client, subject):
    client.subscribe("first", f"from {subject}")
    results = client.watch("second", "from topic first select n + 1 as m")
    client.publish(subject, {"n": 1})
    result = results.next()
    trace = client.trace(result.id)
    assert (trace.id, trace.data, trace.time) == (result.id, {"m": 2}, result.time)
    event = trace.causes[0].causes[0]
    assert (event.subject, event.data, event.id) == (subject, {"n": 1}, None)
    with pytest.raises(harken.InvalidError, match="not a result id"):
        client.trace("1-2")


def test_retention_is_set_for_a_source(client, subject):
    client.publish(subject, {"n": 1})
    client.flush_archive()
    for period, shown in ((timedelta(days=9), timedelta(days=9)), (math.inf, None), (None, None)):
        client.retain(subject, period)
        (shelf,) = (it for it in client.archive() if it.source == subject)
        assert (shelf.rows, shelf.retain) == (1, shown)
