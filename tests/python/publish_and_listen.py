"""Publishes a file of JSON lines with nats-py, and prints every result as an envelope.

usage: publish_and_listen.py URL SUBJECT FILE
"""

import asyncio
import json
import sys
from pathlib import Path

import nats
from nats.aio.msg import Msg

END = "topics.end.end"
WINDOW = 500
PATIENCE_SECONDS = 600


async def main(url: str, subject: str, events: list[bytes]) -> None:
    client = await nats.connect(url)
    ended = asyncio.Event()

    async def on_result(message: Msg) -> None:
        if message.subject == END:
            ended.set()
            return
        time = (message.headers or {})["Harken-Time"]
        data = json.loads(message.data)
        print(json.dumps({"subject": message.subject, "time": time, "data": data}))

    await client.subscribe("topics.>", cb=on_result)
    # Results keep the order of their events, so this one's shows that all have come.
    request = json.dumps({"name": "end", "query": "from end"}).encode()
    await client.request("harken.api.end.subscribe", request, timeout=PATIENCE_SECONDS)

    jetstream = client.jetstream(timeout=PATIENCE_SECONDS)
    for start in range(0, len(events), WINDOW):
        window = events[start : start + WINDOW]
        acks = [await jetstream.publish_async(subject, event) for event in window]
        await asyncio.gather(*acks)
    await jetstream.publish("end", b"{}")

    await asyncio.wait_for(ended.wait(), PATIENCE_SECONDS)
    await client.close()


if __name__ == "__main__":
    lines = Path(sys.argv[3]).read_bytes().splitlines()
    asyncio.run(main(sys.argv[1], sys.argv[2], lines))
