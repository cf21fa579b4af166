from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import PATIENCE, Broker, Nats, plainly, until

import harken
from harken import _api


@pytest.fixture
def server(tmp_path):
    with Nats(tmp_path / "nats", "jetstream {}\nmax_payload: 65536") as started:
        yield started


def send(client, *bounds):
    client.publish_many("e", ({"n": n} for n in range(*bounds)))


def test_a_tail_has_no_gap_through_kills_of_the_broker_and_of_nats(server, tmp_path):
    with (
        Broker(tmp_path / "broker", "--takeover-after", "2s", on=server.url) as broker,
        ThreadPoolExecutor(1) as thread,
        harken.connect(server.url) as client,
    ):
        client.add_source("e")
        results = client.watch("all", "from e")
        reading = thread.submit(results.take, 300, timeout=PATIENCE)
        send(client, 100)
        broker.kill()
        with pytest.raises((harken.NoBrokerError, harken.UnansweredError)):
            client.status()
        with harken.connect(server.url, broker_optional=True) as publisher:
            send(publisher, 100, 200)
        server.kill()
        server.start()
        broker.start()
        send(client, 200, 300)
        assert [it["n"] for it in reading.result()] == list(range(300))
        client.subscribe("fast", "from e", delivery="fast")
        fast = client.tail("fast")
        send(client, 1)
        assert fast.next(PATIENCE)["n"] == 0


def test_a_call_and_a_tail_wait_through_a_takeover_with_shards(server, tmp_path):
    options = ["--takeover-after", "2s", "--shards", "2", "--archive", str(tmp_path / "archive")]
    with (
        Broker(tmp_path / "first", *options, on=server.url) as first,
        harken.connect(server.url) as client,
    ):
        client.add_source("e")
        tails = [client.watch(f"s{n}", f"from e where n >= {-n}") for n in range(6)]
        assert {it.shard for it in client.subscriptions()} == {0, 1}
        send(client, 50)
        with Broker(tmp_path / "second", *options, on=server.url):
            before = client.ping()
            first.kill()
            assert until(lambda: (now := client.ping()) != before and now)
            send(client, 50, 100)
            for tail in tails:
                assert [it["n"] for it in tail.take(100, timeout=PATIENCE)] == list(range(100))


def test_no_call_hangs_on_a_frozen_broker_or_server(server, tmp_path, monkeypatch):
    with (
        Broker(tmp_path / "broker", on=server.url) as broker,
        harken.connect(server.url) as client,
    ):
        client.add_source("e")
        with broker.frozen(), monkeypatch.context() as impatient:
            impatient.setattr(_api, "_PING_TIMEOUT", 0.2)
            with pytest.raises(harken.UnansweredError, match="the broker does not answer"):
                client.status()
        with harken.connect(server.url, ping_every=0.3) as watchful:
            publisher = watchful.publisher()
            publisher.publish("e", {})
            publisher.flush()
            with server.frozen(), pytest.raises(harken.PublishError, match="was lost") as failed:
                publisher.publish_many("e", ({"pad": "x" * 60_000} for _ in range(200)))
                publisher.flush()
            assert failed.value.acknowledged == 1
            assert watchful.sources()[0].subject == "e"


def test_limits_are_told_and_a_stream_goes_on(server, tmp_path):
    with (
        Broker(tmp_path / "broker", "--state-cap", "3", on=server.url),
        harken.connect(server.url) as client,
    ):
        client.add_source("e")
        results = client.watch("twice", "from e select n, pad as a, pad as b")
        client.publish_many("e", [{"n": 1}, {"n": 2, "pad": "x" * 40_000}, {"n": 3}])
        with pytest.raises(harken.UndeliveredError) as undelivered:
            results.take(3)
        first, last = results.take(2)
        assert (first["n"], last["n"]) == (1, 3) and first.id < undelivered.value.id < last.id

        # Headers count against NATS's limit, and a server hangs up on one who passes it.
        with pytest.raises(harken.InvalidError, match="NATS takes 65536"):
            client.publish("e", b"{" + b" " * 65_530 + b"}", headers={"A": "b"})
        assert client.put_table("t", ({"k": k} for k in range(10_000)), key="k").rows == 10_000

        send(client, 10, 20)
        with pytest.warns(harken.LossWarning) as caught:
            client.query("from e window sliding 1h by n select n, count()").to_frame()
        assert caught[0].filename == __file__

        assert len(client.results("twice", after=last.id).take()) == 10
        plainly(server.url, lambda plain: plain.jsm().purge_stream("HARKEN_RESULTS", keep=1))
        late = client.tail("twice", after=first.id)
        with pytest.raises(harken.LaggedError):
            next(late)
        assert next(late)["n"] == 19
