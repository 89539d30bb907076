import lake
import pytest

from harness.proxy import Proxy


@pytest.fixture
def table(catalog):
    """db.t, holding id 0 in partition 0."""
    created = lake.create(catalog)
    created.append(lake.rows(0))
    return created


@pytest.fixture
def proxy(server):
    with Proxy(server) as running:
        yield running
