"""DuckDB's Iceberg extension, which never retries and commits through the transaction route."""

import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import lake
import pytest
from lake import history, ids, rows, twin

from harness.audit import orphaned_data_files
from harness.duck import duckdb_session


def test_reads_rebased_commits_and_the_gateways_rows(server, table):
    first = table.current_snapshot().snapshot_id
    stale = twin(table)
    table.append(rows(1, part=1))
    stale.append(rows(2, part=2))
    server.post_rows("db.t", [{"id": 3, "part": 3}], wait="visible")
    duck = duckdb_session(server.url)

    assert duck.execute("FROM lake.db.t ORDER BY id").fetchall() == [(n, n) for n in range(4)]
    assert duck.execute("SELECT id FROM lake.db.t WHERE part = 2").fetchall() == [(2,)]
    assert duck.execute(f"SELECT id FROM lake.db.t AT (VERSION => {first})").fetchall() == [(0,)]


@pytest.mark.parametrize("format_version", [2, 3])
def test_creates_inserts_updates_and_deletes(server, catalog, format_version):
    duck = duckdb_session(server.url)

    duck.execute("CREATE SCHEMA lake.db")
    duck.execute(f"CREATE TABLE lake.db.t (id BIGINT) WITH ('format-version' = {format_version})")
    duck.execute("INSERT INTO lake.db.t FROM range(4)")
    duck.execute("UPDATE lake.db.t SET id = 10 WHERE id = 1")
    duck.execute("DELETE FROM lake.db.t WHERE id = 2")
    duck.execute("CREATE TABLE lake.db.copy AS FROM lake.db.t")

    assert lake.metadata(server)["format-version"] == format_version
    assert ids(catalog.load_table("db.t")) == ids(catalog.load_table("db.copy")) == [0, 3, 10]


def test_concurrent_writers_all_land(server, table):
    writers, inserts = 8, 3
    everyone_wrote = threading.Barrier(writers)

    def write(writer):
        duck = duckdb_session(server.url)
        for number in range(inserts):
            duck.begin()
            duck.execute(
                f"INSERT INTO lake.db.t VALUES ({1 + writer * inserts + number}, {writer})"
            )
            everyone_wrote.wait(60)
            duck.commit()

    with lake.busy_gateway(server, "db.t") as streamed, ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, range(writers)))

    assert ids(table) == [*range(1 + writers * inserts), *streamed]
    assert len(history(server)) == 1 + writers * inserts + len(streamed)
    assert not orphaned_data_files(lake.metadata(server))


def test_transaction_over_two_tables_lands_whole(server, catalog, table, proxy):
    other = lake.create(catalog, name="u")
    duck = duckdb_session(proxy.url)
    proxy.race_once(lambda: (table.append(rows(1)), other.append(rows(1))))

    duck.begin()
    duck.execute("INSERT INTO lake.db.t VALUES (2, 0)")
    duck.execute("INSERT INTO lake.db.t VALUES (3, 0)")
    duck.execute("INSERT INTO lake.db.u VALUES (2, 0)")
    duck.commit()

    assert [commit.reply.status for commit in proxy.commits()] == [204]
    assert (ids(table), ids(other)) == ([0, 1, 2, 3], [1, 2])
    assert (len(history(server)), len(history(server, "u"))) == (4, 2)


def test_stale_delete_is_refused(table, proxy):
    duck = duckdb_session(proxy.url)
    proxy.race_once(lambda: table.append(rows(0, part=1)))

    with pytest.raises(duckdb.Error, match="409"):
        duck.execute("DELETE FROM lake.db.t WHERE id = 0")

    assert ids(table) == [0, 0]


def test_open_transaction_reads_the_table_as_it_was_when_it_began(server, catalog, table):
    """DuckDB finds that version by opening a file that the metadata log names."""
    lake.create(catalog, name="u")
    duck = duckdb_session(server.url)
    duck.begin()
    duck.execute("FROM lake.db.u").fetchall()
    stale = twin(table)
    table.append(rows(1))
    stale.append(rows(2))

    assert duck.execute("SELECT id FROM lake.db.t").fetchall() == [(0,)]
    duck.commit()
    assert duck.execute("SELECT count(*) FROM lake.db.t").fetchall() == [(3,)]
