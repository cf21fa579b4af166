import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import harken
from harken._encode import milliseconds, timestamp, to_json

NOON = "2026-03-01T12:00:00.000000001Z"


def test_a_frame_of_every_dtype_is_published(client, subject):
    frame = pd.DataFrame(
        {
            "real": [1.5, np.nan, np.inf],
            "small": np.array([0.1, np.nan, 2], dtype="float32"),
            "masked": pd.array([0.1, None, 2], dtype="Float32"),
            "whole": pd.array([2**53 + 1, None, -1], dtype="Int64"),
            "truth": [True, False, True],
            "text": ["é\n", None, ""],
            "kind": pd.Categorical(["a", None, "a"]),
            "naive": pd.to_datetime([NOON[:-1], None, "2026-03-02"], format="ISO8601"),
            "zoned": pd.date_range("2026-03-01", periods=3, tz="Europe/Paris"),
            "length": pd.to_timedelta([1.5, None, 0], unit="s"),
            "nested": [{"x": np.nan}, np.array([1, 2]), pd.NA],
        },
        index=pd.Index([7, 8, 9], name="id"),
    )
    assert client.publish_many(subject, frame) == 3
    first, second, third = (it.data for it in client.export(subject))
    assert first == {
        "id": 7,
        "real": 1.5,
        "small": 0.1,
        "masked": 0.1,
        "whole": 2**53 + 1,
        "truth": True,
        "text": "é\n",
        "kind": "a",
        "naive": NOON,
        "zoned": "2026-02-28T23:00:00Z",
        "length": 1.5,
        "nested": {"x": None},
    }
    given = {name: value for name, value in second.items() if value is not None}
    assert given == {"id": 8, "truth": False, "zoned": "2026-03-01T23:00:00Z", "nested": [1, 2]}
    assert (third["real"], third["nested"]) == (None, None)


def test_results_and_a_backtest_give_the_same_frame(client, subject):
    client.add_source(subject, time="t")
    client.subscribe("all", f"from {subject}")
    events = [
        {"t": "2020-03-01T12:00:00.000000001Z", "id": 2**53 + 1, "at": {"x": 1.5}, "ok": True},
        {"t": "2020-03-01T12:00:01Z", "id": None},
    ]
    client.publish_many(subject, events)
    live, past = client.results("all").to_frame(), client.query(f"from {subject}").to_frame()
    pd.testing.assert_frame_equal(live.drop(columns="_id"), past.drop(columns="_subject"))
    assert list(live.columns) == ["t", "id", "at.x", "ok", "_id"]
    assert list(live.index) == [pd.Timestamp(event["t"]) for event in events]
    assert (live.index.name, live["id"].iloc[0], live["ok"].dtype) == ("time", 2**53 + 1, "boolean")
    assert client.trace(live["_id"].iloc[1]).data == events[1]
    whole = client.tail("all", from_start=True).to_frame(1, flatten=False)
    assert list(whole["at"]) == [{"x": 1.5}]


def test_no_results_give_an_empty_frame_of_times(client, subject):
    frame = client.query(f"from {subject}").to_frame()
    assert frame.empty and str(frame.index.dtype) == "datetime64[ns, UTC]"


def test_the_frames_own_names_give_way_to_fields():
    frame = harken.to_frame([harken.Envelope("a", NOON, {"time": 1, "_subject": 2})])
    assert frame.reset_index().to_dict("records") == [
        {"_time": pd.Timestamp(NOON), "time": 1, "_subject": 2, "__subject": "a"}
    ]


def test_a_frame_is_imported_and_made_a_table(client, subject):
    times = pd.date_range("2020-01-01", periods=4, freq="D")
    prices = pd.DataFrame({"sym": list("abab"), "price": [1, 2, 3, 4]}, index=times)
    assert client.import_events(prices, subject=subject).events == 4
    wanted = prices.groupby("sym").agg({"price": ["max"]}).tail(1)
    assert client.put_table("wanted", wanted, key="sym").rows == 1
    found = client.query(f"from {subject} where sym in table wanted", since=times[2]).to_frame()
    assert found["price"].to_dict() == {times[3].tz_localize("UTC"): 4}
    assert harken.to_frame(client.tables()).to_dict("records") == [
        {"name": "wanted", "key": "sym", "rows": 1}
    ]


def test_rows_and_numpy_values_serve_as_arguments(client, subject):
    frame = pd.DataFrame({"n": [1, 2]})
    client.publish(subject, frame.iloc[0])
    client.publish(subject, list(frame.itertuples(index=False))[1])
    assert client.count(f"from {subject} where n >= $n", {"n": frame["n"].max()}) == 1
    with pytest.raises(harken.InvalidError, match="two columns named `n`"):
        client.publish_many(subject, pd.concat([frame, frame], axis=1))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.bool_(True), True),
        (np.float16("nan"), None),
        (np.array([[0.1], [np.inf]], dtype="float32"), [[0.1], [None]]),
        (np.array(3), 3),
        (np.datetime64(NOON[:-1]), NOON),
        (np.datetime64("2026-03-01"), "2026-03-01T00:00:00Z"),
        (np.datetime64("NaT", "s"), None),
        (np.timedelta64(90, "m"), 5400),
        (pd.NaT, None),
        ({np.int64(1): (Decimal("2.5"), Decimal(3), Decimal("NaN"))}, {"1": [2.5, 3, None]}),
        ({"b", "a"}, ["a", "b"]),
        (date(2026, 3, 1), "2026-03-01"),
    ],
)
def test_values_become_json(value, expected):
    assert json.loads(to_json("it", value)) == expected


def test_times_and_periods_have_many_spellings():
    ahead = timezone(timedelta(hours=1))
    midnight = ["2026-03-01", date(2026, 3, 1), datetime(2026, 3, 1, 1, tzinfo=ahead)]
    assert {timestamp(it) for it in midnight} == {"2026-03-01T00:00:00Z"}
    assert timestamp(pd.Timestamp(NOON)) == timestamp(NOON) == NOON
    assert datetime.fromisoformat(timestamp(timedelta(days=1))) < datetime.now(UTC)
    periods = (0, 1e-5, 1.1, np.int64(2), pd.Timedelta("1min"))
    assert [milliseconds(it) for it in periods] == [0, 1, 1100, 2000, 60_000]
    for bad in ("yesterday", 5, pd.NaT):
        with pytest.raises(harken.InvalidError):
            timestamp(bad)
    for bad in (-1, float("nan"), "1s"):
        with pytest.raises(harken.InvalidError):
            milliseconds(bad)
