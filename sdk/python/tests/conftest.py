import itertools
import os

import pytest
from servers import Broker

import harken

for variable in [name for name in os.environ if name.startswith("NATS_")]:
    del os.environ[variable]

_numbers = itertools.count()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Tests share it, each with an owner and a subject of its own."""
    with Broker(tmp_path_factory.mktemp("shared")) as shared:
        yield shared


@pytest.fixture
def subject():
    return f"events{next(_numbers)}"


@pytest.fixture
def client(broker, subject):
    with harken.connect(broker.url, owner=f"owner_of_{subject}") as connected:
        yield connected


@pytest.fixture
def own_broker(tmp_path):
    with Broker(tmp_path / "broker") as own:
        yield own
