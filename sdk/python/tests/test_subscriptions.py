import asyncio
import gc
import io
import pickle
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from servers import PATIENCE, plainly, until

import harken
from harken import _link


def numbers(results):
    return [result["n"] for result in results]


def counted(*bounds):
    return ({"n": n} for n in range(*bounds))


def test_a_subscription_from_start_to_removal(client, subject):
    made = client.subscribe("big", f"from {subject} where n > $n", {"n": 5}, batch=0.0001, fresh=1)
    assert (made.topic, made.tier) == (f"topics.{client.owner}.big", "filter")
    shown = client.subscription("big")
    assert (shown.parameters, shown.delivery) == ({"n": 5}, "durable")
    assert (shown.batch, shown.fresh) == (timedelta(milliseconds=1), timedelta(seconds=1))

    client.edit("big", f"from {subject} where n > 7", fresh=0)
    shown = client.subscription("big")
    assert (shown.batch, shown.fresh) == (timedelta(milliseconds=1), None)
    client.pause("big")
    assert client.subscription("big").paused
    client.resume("big")
    assert client.subscription("big").paused is None
    assert made.topic in [it.topic for it in client.all_subscriptions()]
    client.unsubscribe("big")
    with pytest.raises(harken.NotFoundError) as refused:
        client.subscription("big")
    assert refused.value.code == "not_found"


def test_a_bad_query_shows_its_place_and_survives_pickling(client):
    with pytest.raises(harken.QueryError) as refused:
        client.watch("bad", "from e\nwhere n >", origin="cell 3")
    error = pickle.loads(pickle.dumps(refused.value))
    assert error.code == error.diagnostics[0].code
    assert error.diagnostics[0].line == 2
    assert "cell 3:2" in str(error)


def test_a_script_may_be_text_a_path_or_a_file_and_is_listed_in_pages(client, subject, tmp_path):
    lines = [f"subscription s{n} = from {subject} where n = '{n:04000}';\n" for n in range(300)]
    script = tmp_path / "many.hk"
    script.write_text("".join(lines))
    assert client.apply(script).added == 300
    assert client.apply(io.BytesIO(lines[0].encode())).unchanged == 1
    assert client.apply(lines[1], delivery="fast").changed == 1
    assert client.request("list")["next"] is not None
    assert sorted(it.name for it in client.subscriptions()) == sorted(f"s{n}" for n in range(300))
    script.write_text("subscription = ;")
    with pytest.raises(harken.QueryError, match=r"many\.hk:1"):
        client.apply(script)


@pytest.mark.parametrize("settings", [{}, {"batch": 0.02}, {"delivery": "fast", "batch": 0.02}])
def test_results_come_once_and_in_order(client, subject, settings):
    results = client.watch("all", f"from {subject}", **settings)
    client.publish_many(subject, counted(300))
    client.publish(subject, b'{"n":\n300}')
    got = results.take(301, timeout=PATIENCE)
    assert numbers(got) == list(range(301))
    ids = [result.id for result in got]
    assert ids == sorted(set(ids))
    assert got[0].time.tzinfo is UTC
    if "delivery" not in settings:
        assert client.results("all").take() == got


def test_reading_begins_now_at_the_start_or_after_an_id(client, subject):
    client.subscribe("all", f"from {subject}")
    client.publish_many(subject, counted(5))
    stored = client.results("all").take()
    assert numbers(stored) == [0, 1, 2, 3, 4]
    now, start = client.tail("all"), client.tail("all", from_start=True)
    later = client.tail("all", after=str(stored[2].id))
    client.publish(subject, {"n": 5})
    assert now.next(PATIENCE)["n"] == 5
    assert numbers(start.take(6)) == [0, 1, 2, 3, 4, 5]
    assert numbers(later.take(3)) == [3, 4, 5]
    client.unsubscribe("all")
    assert numbers(client.results("all", after=stored[3].id)) == [4, 5]


def test_stored_results_need_a_subscription_or_what_one_left(client, subject):
    with pytest.raises(harken.NotFoundError, match="all"):
        client.results("all")
    client.subscribe("all", f"from {subject}")
    client.apply(f"trigger idle = on topic all subscribe for 1s (from {subject}.none);")
    assert client.results("all").take() == client.results("idle").take() == []
    client.unsubscribe("idle")
    client.publish(subject, {"n": 1})
    [only] = client.results("all").take()
    client.unsubscribe("all")
    assert client.results("all").take() == [only]
    assert client.results("all", after=only.id).take() == []


def test_a_subscription_can_begin_in_the_past(client, subject):
    client.publish_many(subject, counted(2))
    results = client.watch("all", f"from {subject}", since=timedelta(hours=1))
    client.publish(subject, {"n": 2})
    assert numbers(results.take(3)) == [0, 1, 2]


def test_what_a_slow_reader_misses_is_filled_in(client, subject, monkeypatch):
    monkeypatch.setattr(_link, "_HEARD_MESSAGES", 10)
    results = client.watch("all", f"from {subject}")
    client.publish_many(subject, counted(100))
    assert len(client.results("all").take()) == 100
    assert numbers(results.take(5)) == list(range(5))
    client.publish_many(subject, counted(100, 200))
    assert numbers(results.take(195, timeout=PATIENCE)) == list(range(5, 200))


def test_a_message_that_no_broker_wrote_is_skipped(broker, client, subject):
    results = client.watch("all", f"from {subject}")

    async def stray(plain):
        await plain.publish(results.topic, b'{"stream":"HARKEN_LOG","seq":1}')
        headers = {"Harken-Id": "1-1-0", "Harken-Time": "2026-01-01T00:00:00Z"}
        await plain.publish(results.topic, b"{", headers=headers)

    plainly(broker.url, stray)
    client.publish(subject, {"n": 1})
    assert results.next(PATIENCE)["n"] == 1


def test_a_throttle_says_what_it_dropped(client, subject):
    client.add_source(subject, time="t")
    results = client.watch("some", f"from {subject} throttle 10s")
    client.publish_many(subject, [{"t": t} for t in (1, 2, 3, 20, 40)])
    assert [(it["t"], it.suppressed) for it in results.take(2)] == [(1, 0), (20, 2)]


def test_another_owners_subscription_can_be_shared_and_read(broker, client, subject):
    client.subscribe("all", f"from {subject}")
    with harken.connect(broker.url, owner=f"guest_of_{subject}") as guest:
        client.share("all", guest.owner)
        assert [it.name for it in guest.subscriptions()] == [f"{client.owner}.all"]
        client.unshare("all", guest.owner)
        assert guest.subscriptions().take() == []
        results = guest.tail(f"{client.owner}.all")
        client.publish(subject, {"n": 1})
        assert results.next(PATIENCE)["n"] == 1


def test_a_timeout_loses_nothing_and_an_endless_stream_needs_a_bound(client, subject):
    results = client.watch("all", f"from {subject}")
    with pytest.raises(TimeoutError):
        results.next(0.01)
    with pytest.raises(harken.InvalidError, match="no end"):
        results.take()
    client.publish(subject, {"n": 1})
    assert numbers(until(lambda: results.take(5, timeout=0.01))) == [1]
    results.close()
    assert list(results) == []
    with pytest.raises(EOFError):
        results.next()


def test_a_dropped_stream_or_client_frees_its_connection(broker):
    client = harken.connect(broker.url)
    link = client._twin._api.link
    kept = client.tail("kept")
    client.tail("dropped")
    until(lambda: gc.collect() >= 0 and len(link._listeners) == 1)
    del client
    assert kept.take(timeout=0.01) == [] and not link.is_closed
    del kept
    until(lambda: gc.collect() >= 0 and link.is_closed)


def test_a_result_becomes_a_dataclass_or_says_what_does_not_fit(client, subject):
    @dataclass
    class Trade:
        price: float
        at: datetime
        tags: list[str]
        note: str | None

    results = client.watch("all", f"from {subject}")
    trade = Trade(3.0, datetime(2026, 3, 1, tzinfo=UTC), ["a"], None)
    client.publish_many(subject, [trade, {"price": 1, "at": trade.at, "tags": ["a", 2]}])
    good, bad = results.take(2)
    assert good.into(Trade) == trade
    assert "price" in bad and "note" not in bad and (bad.get("price"), bad.get("note")) == (1, None)
    with pytest.raises(harken.DecodeError, match=r"`Trade.tags\[1\]` is 2"):
        bad.into(Trade)


@pytest.mark.parametrize("name", ["", "a b", "*", "a.>", "a.b.c", "a\r\nSUB > 9"])
def test_a_name_is_one_token(client, name):
    with pytest.raises(harken.InvalidError):
        client.tail(name)


def test_the_async_client_bears_cancellation(broker, subject):
    async def slowly(events):
        for event in events:
            await asyncio.sleep(0)
            yield event

    async def main():
        async with await harken.connect_async(broker.url, owner=subject) as client:
            results = await client.watch("all", f"from {subject}")
            sending = asyncio.create_task(client.publish_many(subject, slowly(counted(500))))
            got = []
            while len(got) < 500:
                reading = asyncio.ensure_future(anext(results))
                await asyncio.wait([reading], timeout=0.0005)
                if not reading.cancel():
                    got.append(reading.result())
            assert (await sending, numbers(got)) == (500, list(range(500)))
            assert [it.name async for it in await client.subscriptions()] == ["all"]
        with pytest.raises(harken.ClosedError):
            await results.next()
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return client

    client = asyncio.run(main())
    with pytest.raises(harken.InvalidError, match="event loop"):
        loop = asyncio.new_event_loop()
        try:
            loop.run_until_complete(client.status())
        finally:
            loop.close()
