"""Subscribes, publishes and reads, with `harken serve` running."""

from dataclasses import dataclass

import harken


@dataclass
class Trade:
    symbol: str
    price: float


def dear_trades(client: harken.Client, least: float) -> list[Trade]:
    dear = client.watch("dear", "from trades where price > $least", {"least": least})
    client.publish_many("trades", [Trade("ACME", 99.0), Trade("ACME", 101.5), Trade("ZED", 250.0)])
    return [result.into(Trade) for result in dear.take(2)]


if __name__ == "__main__":
    with harken.connect() as client:
        for trade in dear_trades(client, 100):
            print(trade)
