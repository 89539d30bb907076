"""Two Spark jobs race to give a table one new key. With default settings it gets the key once."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import lake
import pytest
from lake import history, ids

from harness.cluster import Cluster
from harness.proxy import Proxy
from harness.server import Server
from harness.spark_process import Session, SparkError, spark_process

KEY = 7
MERGE = f"""
    MERGE INTO db.{{}} t USING (SELECT {KEY}L AS id) changes ON t.id = changes.id
    WHEN MATCHED THEN UPDATE SET part = 1
    WHEN NOT MATCHED THEN INSERT (id, part) VALUES (changes.id, 0)
"""
# Its second row tells its snapshot from a MERGE's.
INSERT = f"INSERT INTO db.{{}} VALUES ({KEY}, 0), (-1, 0)"
# The write mode, the rival's statement, and whether the table starts empty.
CASES = list(itertools.product(["copy-on-write", "merge-on-read"], [MERGE, INSERT], [False, True]))
NAMES = (f"t{number}" for number in itertools.count())


@dataclass
class Track:
    """`held` commits through the proxy. `rival` goes straight to a node."""

    server: Server
    proxy: Proxy
    held: Session
    rival: Session

    def new_table(self, mode="copy-on-write", is_empty=False, properties=None):
        name = next(NAMES)
        table = self.server.catalog().create_table(
            f"db.{name}", lake.schema(), properties={"write.merge.mode": mode, **(properties or {})}
        )
        if not is_empty:
            table.append(lake.rows(0))
        return name, table

    def doubles_key(self, forced, mode, rival, is_empty, properties=None):
        name, table = self.new_table(mode, is_empty, properties)
        if forced:
            self.proxy.race_once(lambda: self.rival.rows(rival.format(name)))
            run_unless_refused(self.held, MERGE.format(name))
            assert self.proxy.rival is None
        else:
            statements = [MERGE.format(name), rival.format(name)]
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(run_unless_refused, [self.held, self.rival], statements))
        copies = ids(table).count(KEY)
        assert copies >= 1
        # An INSERT that comes after the MERGE repeats the key on any catalog.
        return copies > 1 and history(self.server, name)[-1]["summary"]["added-records"] == "1"


def run_unless_refused(session, statement):
    """Spark fails a MERGE that finds its key in a newer file, or whose table changes while it is
    planned. Nothing else may fail."""
    reasons = ("Found conflicting files", "the table has been concurrently modified")
    try:
        session.rows(statement)
    except SparkError as error:
        if "MERGE" not in statement or not any(reason in str(error) for reason in reasons):
            raise


@pytest.fixture(scope="module", params=["3.5", pytest.param("4.1", marks=pytest.mark.slow)])
def spark(request):
    with spark_process(request.param) as running:
        yield running


@pytest.fixture
def open_track(spark):
    with ExitStack() as stack:

        def open_on(node, other_node):
            node.catalog().create_namespace("db")
            proxy = stack.enter_context(Proxy(node))
            held = stack.enter_context(spark.session(proxy.url))
            return Track(node, proxy, held, stack.enter_context(spark.session(other_node.url)))

        yield open_on


@pytest.fixture
def track(server, open_track):
    return open_track(server, server)


def test_an_overtaken_merge_doubles_no_key(track):
    assert [case for case in CASES if track.doubles_key(True, *case)] == []
    assert len(track.proxy.refusals()) == len(CASES)


def test_without_the_guard_the_same_race_doubles_the_key(track):
    assert track.doubles_key(True, *CASES[0], {"lakegate.commit.rebase": "appends"})


def test_an_overtaken_insert_lands(track):
    name, table = track.new_table()
    track.proxy.race_once(lambda: table.append(lake.rows(1)))

    track.held.rows(INSERT.format(name))

    assert ids(table) == [-1, 0, 1, KEY]


@pytest.mark.slow
@pytest.mark.parametrize("forced", [True, False], ids=["forced", "by chance"])
def test_200_races_double_no_key(track, forced):
    cases = itertools.islice(itertools.cycle(CASES), 200)
    assert [case for case in cases if track.doubles_key(forced, *case)] == []
    assert track.proxy.refusals()


@pytest.mark.slow
def test_races_through_two_nodes_double_no_key(open_track, postgres, tmp_path):
    with Cluster(tmp_path, postgres.url) as cluster:
        track = open_track(*cluster.nodes[:2])
        races = itertools.product([True, False], CASES)
        assert [case for forced, case in races if track.doubles_key(forced, *case)] == []


@pytest.mark.slow
def test_inserts_from_many_sessions_all_land_beside_the_gateway(server, spark, track):
    name, table = track.new_table(is_empty=True)

    def insert(first_id):
        with spark.session(server.url) as session:
            for row_id in range(first_id, first_id + 5):
                session.rows(f"INSERT INTO db.{name} VALUES ({row_id}, 0)")

    with lake.busy_gateway(server, f"db.{name}") as streamed, ThreadPoolExecutor(10) as pool:
        list(pool.map(insert, range(0, 50, 5)))

    assert ids(table) == [*range(50), *streamed]
