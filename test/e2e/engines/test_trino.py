"""A current Trino, and one whose Iceberg client is old enough to send a space as a plus sign."""

from concurrent.futures import ThreadPoolExecutor

import lake
import pytest
from lake import history, ids, rows

from harness.proxy import Proxy
from harness.server import Server
from harness.trino import CURRENT, OLD, QueryError, catalog_properties, trino_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[OLD, CURRENT])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def server(tmp_path_factory, version):
    with Server(tmp_path_factory.mktemp(f"server-{version}-")) as running:
        running.catalog().create_namespace("db")
        yield running


@pytest.fixture(scope="module")
def shared_proxy(server):
    with Proxy(server) as running:
        yield running


@pytest.fixture
def proxy(shared_proxy):
    shared_proxy.exchanges.clear()
    yield shared_proxy
    shared_proxy.rival = None


@pytest.fixture(scope="module")
def trino(tmp_path_factory, shared_proxy, version):
    properties = catalog_properties(shared_proxy.url)
    with trino_server(tmp_path_factory.mktemp("trino"), properties, version) as running:
        yield running


def test_creates_changes_and_drops_tables(server, catalog, trino):
    trino.rows("CREATE TABLE db.made AS SELECT * FROM UNNEST(sequence(0, 3)) AS numbers (id)")
    first = history(server, "made")[0]["snapshot-id"]
    trino.rows("UPDATE db.made SET id = 10 WHERE id = 1")
    trino.rows("DELETE FROM db.made WHERE id = 2")
    trino.rows("ALTER TABLE db.made ADD COLUMN note varchar")
    trino.rows("ALTER TABLE db.made RENAME TO db.renamed")

    assert ids(catalog.load_table("db.renamed")) == [0, 3, 10]
    assert trino.rows(f"SELECT count(*) FROM db.renamed FOR VERSION AS OF {first}") == [(4,)]
    trino.rows("DROP TABLE db.renamed")
    assert not catalog.table_exists("db.renamed")


def test_concurrent_inserts_land_beside_the_gateway(server, catalog, trino, proxy, version):
    # The current version's INSERT looks like a MERGE, so it is refused and retries in its turn.
    retries = {"commit.retry.num-retries": "20", "commit.retry.min-wait-ms": "1"}
    table = lake.create(catalog, retries, name="busy")
    proxy.race_once(lambda: table.append(rows(0)))

    with lake.busy_gateway(server, "db.busy") as streamed, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: trino.rows(f"INSERT INTO db.busy VALUES ({n}, {n})"), range(1, 9)))

    assert bool(proxy.refusals()) == (version == CURRENT)
    assert trino.rows("SELECT id FROM db.busy ORDER BY id") == [
        (n,) for n in [*range(9), *streamed]
    ]
    assert len(history(server, "busy")) == 9 + len(streamed)


@pytest.mark.parametrize("is_empty", [False, True])
@pytest.mark.parametrize("rival", ["merge", "insert"])
def test_an_overtaken_merge_doubles_no_key(catalog, trino, proxy, rival, is_empty):
    name = f"merged_{rival}_{is_empty}".lower()
    table = lake.create(catalog, {"commit.retry.num-retries": "4"}, name=name)
    if not is_empty:
        table.append(rows(0))
    merge = (
        f"MERGE INTO db.{name} t USING (VALUES 7) AS changes (id) ON t.id = changes.id "
        "WHEN MATCHED THEN UPDATE SET part = 1 WHEN NOT MATCHED THEN INSERT VALUES (changes.id, 0)"
    )
    statement = merge if rival == "merge" else f"INSERT INTO db.{name} VALUES (7, 0)"
    proxy.race_once(lambda: trino.rows(statement))

    with pytest.raises(QueryError, match="Found conflicting files"):
        trino.rows(merge)

    assert ids(table).count(7) == 1


def test_optimize_lands_beside_an_append(server, catalog, trino, proxy):
    table = lake.create(catalog, name="small_files")
    for row_id in range(3):
        table.append(rows(row_id))
    proxy.race_once(lambda: table.append(rows(3)))

    trino.rows("ALTER TABLE db.small_files EXECUTE optimize")

    assert proxy.refusals() == []
    assert history(server, "small_files")[-1]["summary"]["total-data-files"] == "2"
    assert ids(table) == [0, 1, 2, 3]


def test_space_and_plus_name_different_tables(catalog, trino):
    lake.create(catalog, name="a b").append(rows(1))
    lake.create(catalog, name="a+b").append(rows(2))

    assert trino.rows('SELECT id FROM db."a b"') == [(1,)]
    assert trino.rows('SELECT id FROM db."a+b"') == [(2,)]
