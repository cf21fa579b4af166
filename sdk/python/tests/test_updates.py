import json
import math

import pytest
from servers import PATIENCE, plainly

import harken
from harken._ledger import Ledger

NOON, JUST_AFTER = "2020-01-01T12:00:00Z", "2020-01-01T12:00:00.5Z"


def test_an_overloaded_broker_gives_provisional_results_and_each_gets_a_verdict(own_broker):
    with harken.connect(own_broker.url) as client:
        costly = "subscription c{0} = from shop where (n * {0} + 1) % 100003 = -7;\n"
        client.apply("".join(map(costly.format, range(1000, 2000))))
        client.subscribe("all", "from shop", fresh=0.2)
        updates = client.updates("all")
        sent, exact, awaited, confirmed = 0, [], {}, 0
        while not confirmed:
            # Each burst is larger, until one is too much for this machine.
            burst = range(sent, 2 * sent + 100)
            with client.publisher(batch=5) as publisher:
                publisher.publish_many("shop", ({"n": n} for n in burst))
            sent = burst.stop
            while awaited or len(exact) < sent:
                match updates.next(PATIENCE):
                    case harken.Provisional(number=number, data=data):
                        awaited[number] = data
                    case harken.Confirmed(number, result):
                        assert awaited.pop(number) == result.data
                        confirmed += 1
                        exact.append(result["n"])
                    case other:
                        exact.append(other.result["n"])
        assert exact == list(range(sent))


@pytest.mark.parametrize("delivery", ["durable", "fast"])
def test_verdicts_on_provisional_results_that_the_test_makes_up(broker, client, subject, delivery):
    client.add_source(subject, time="t", idle=math.inf)
    client.subscribe("all", f"from {subject} select k, n", fresh=1, delivery=delivery)
    updates, progress = client.updates("all", capacity=3), client.progress("all")

    async def claim(plain):
        subject = f"provisional.{client.owner}.all"
        await plain.publish(subject, b"{}")
        for k in ("forgotten", "right", "near", "wrong"):
            headers = {
                "Harken-Position": f"{progress.epoch}-{progress.position + 1}",
                "Harken-Time": NOON,
                "Harken-Seen": "0.5",
                "Harken-Key": '["k"]',
                "Harken-Bounds": '{"n":[1.0,null]}',
            }
            await plain.publish(subject, json.dumps({"n": 8.0, "k": k}).encode(), headers=headers)

    plainly(broker.url, claim)
    *early, forgotten = updates.take(5, timeout=PATIENCE)
    assert [it.number for it in early] == [1, 2, 3, 4]
    assert (early[0].seen, early[0].bounds) == (0.5, {"n": (1.0, None)})
    assert forgotten == harken.Withdrawn(1, "forgotten")

    exact = [("near", 9), ("right", 8), ("forgotten", 8)]
    client.publish_many(subject, [{"t": NOON, "k": k, "n": n} for k, n in exact])
    near, right, again, wrong = updates.take(4, timeout=PATIENCE)
    assert (type(near), near.number, near.result["n"]) == (harken.Corrected, 3, 9)
    assert (type(right), right.number) == (harken.Confirmed, 2)
    assert (type(again), again.result["k"]) == (harken.Exact, "forgotten")
    assert wrong == harken.Withdrawn(4, "refuted")
    if delivery == "durable":
        assert client.updates("all", after=right.result.id).next(PATIENCE) == again
        assert client.updates("all", from_start=True).next(PATIENCE).result == near.result


def test_only_what_is_passed_in_place_and_in_time_is_withdrawn():
    ledger = Ledger()
    for position, time in ((5, NOON), (5, JUST_AFTER), (9, NOON)):
        ledger.enter((1, position), time, None, {})

    def settle(epoch, position, unsettled=None):
        return ledger.settle(harken.Progress(epoch=epoch, position=position, unsettled=unsettled))

    assert settle(1, 4) == settle(1, 8, NOON) == []
    assert [settle(1, 8, JUST_AFTER), settle(1, 8), settle(2, 0)] == [[1], [2], [3]]


def test_one_that_exact_results_have_overtaken_is_left_out():
    ledger = Ledger()
    ledger.note_read(harken.ResultId(1, 7, 0))
    assert [ledger.enter((1, position), NOON, None, {}) for position in (7, 8)] == [None, 1]


def test_values_that_python_takes_for_equal_differ():
    ledger = Ledger()
    ledger.enter((1, 1), NOON, None, {"k": 1})
    verdict = ledger.judge(harken.Match(harken.ResultId(1, 1, 0), NOON, {"k": True}))
    assert isinstance(verdict, harken.Exact)
