"""Each merge engine against a plain model, through crashes, upkeep and other writers."""

import copy
import json
import random
import socket
import time
from collections import Counter

import pyarrow as pa
import pytest
from merge_model import DESIGNS, Model, random_change, random_row

from harness.duck import duckdb_session
from harness.maintenance import run
from harness.reading import scan

TABLE = "db.t"
KEYS = 40


def bag(rows):
    return Counter(json.dumps(row, default=str, sort_keys=True) for row in rows)


class Trial:
    def __init__(self, server, design, version, seed):
        self.server, self.design, self.version = server, design, version
        self.rng = random.Random(seed)
        self.model = Model(design, ("zone", "id") if (seed + version) % 2 else ("id",))
        self.duck = duckdb_session(server.url)
        self.clock = self.requests = 0
        # Snapshots of main, each with the model as it was then.
        self.marks = []
        properties = {**design.properties(), "format-version": version}
        server.cli(
            *("create", TABLE, ", ".join(f"{name} {kind}" for name, kind in design.types.items())),
            *("--key", ",".join(self.model.key), "--partition-by", "part"),
            *(f"--property={key}={value}" for key, value in properties.items()),
        )

    def post(self, changes, **query):
        self.requests += 1
        body = "".join(json.dumps(change, default=str) + "\n" for change in changes)
        headers = {"Lakegate-Producer": "model", "Lakegate-Sequence": str(self.requests)}
        reply = self.server.post(TABLE, body, headers=headers, query=query).ok()
        for change in changes:
            self.model.apply(change)
        return reply

    def changes(self):
        self.clock += 1
        count = self.rng.choice([1, 10, 60])
        return [random_change(self.rng, self.design, KEYS, self.clock) for _ in range(count)]

    def stage(self):
        self.post(self.changes())

    def publish(self):
        # A new key makes sure of a new snapshot.
        fresh = {**random_row(self.rng, self.design, 1, self.clock), "id": KEYS + self.requests}
        snapshot = self.post([*self.changes(), fresh], wait="visible")["snapshot-id"]
        self.marks.append((snapshot, copy.deepcopy(self.model)))

    def crash(self):
        self.stage()
        # A load starts a publication, which the kill may meet at any point.
        with socket.create_connection(("127.0.0.1", self.server.port)) as load:
            load.sendall(b"GET /v1/namespaces/db/tables/t HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
            time.sleep(self.rng.random() / 100)
            self.server.restart()

    def compact(self):
        run(self.server, TABLE, self.rng.choice(["compact", "compact", "compact-deletes"]))

    def roll_back(self):
        self.publish()
        del self.marks[-self.rng.randint(1, min(3, len(self.marks) - 1)) :]
        snapshot, model = self.marks[-1]
        self.server.cli("rollback", TABLE, str(snapshot))
        self.model = copy.deepcopy(model)

    def engine_deletes(self):
        self.publish()
        ids = tuple(self.rng.sample(range(KEYS), 4))
        self.duck.execute(f"DELETE FROM lake.db.t WHERE id IN {ids}")
        self.model.rows = {k: row for k, row in self.model.rows.items() if row["id"] not in ids}

    def engine_appends(self):
        """Duplicates of live keys too, which the next change to each key replaces."""
        self.publish()
        model = self.model
        rows = [random_row(self.rng, self.design, KEYS, self.clock) for _ in range(5)]
        rows = list({model.key_of(row): row for row in rows}.values())
        schema = scan(self.server, TABLE, limit=1).schema
        self.duck.register("incoming", pa.Table.from_pylist(rows, schema))
        self.duck.execute("INSERT INTO lake.db.t FROM incoming")
        for row in rows:
            old = model.rows.get(model.key_of(row))
            wins = old and model.sequence_of(row) >= model.sequence_of(old)
            if old is None or (wins and self.design.engine != "first-row"):
                model.rows[model.key_of(row)] = row
        keys = [{"id": row["id"], "zone": row["zone"]} for row in rows]
        touches = [random_row(self.rng, self.design, 1, self.clock) | key for key in keys]
        self.post(touches, wait="visible")

    def check(self, rows):
        assert bag(rows) == bag(self.model.rows.values())

    def check_readers(self):
        self.publish()
        self.check(scan(self.server, TABLE).to_pylist())
        self.check(self.server.read(TABLE).to_pylist())
        self.check(self.duck.sql("FROM lake.db.t").to_arrow_table().to_pylist())

    def check_replay(self):
        rows = Counter()
        for change in scan(self.server, TABLE, "/changes").to_pylist():
            [row] = bag([{name: change[name] for name in self.design.types}])
            rows[row] += 1 if change["_change"] in ("+I", "+U") else -1
            assert rows[row] >= 0, change
        assert +rows == bag(self.model.rows.values())

    def play(self, rounds):
        self.publish()
        steps = [self.crash, self.compact, self.roll_back, self.engine_deletes, self.engine_appends]
        steps += 3 * [self.stage, self.publish]
        for _ in range(rounds):
            for step in self.rng.sample(steps, len(steps)):
                step()
            self.check_readers()
        self.check_replay()
        self.server.cli("verify", TABLE)


@pytest.fixture
def server(start_server):
    return start_server("--maintenance", "off")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("seed", "design"), [(n, name) for n, name in enumerate(DESIGNS) if "by-arrival" not in name]
)
def test_the_table_follows_the_model(server, seed, design, version):
    Trial(server, DESIGNS[design], version, seed).play(rounds=2)


@pytest.mark.slow
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("seed", "design"), list(enumerate(DESIGNS, 101)))
def test_spark_reads_the_same_after_a_longer_run(server, spark, seed, design, version):
    trial = Trial(server, DESIGNS[design], version, seed)
    trial.play(rounds=5)
    trial.check(spark.table(TABLE).toArrow().to_pylist())
    if version == 3:
        lineage = "_row_id, _last_updated_sequence_number"
        theirs = spark.sql(f"SELECT id, {lineage} FROM {TABLE}").toArrow().to_pylist()
        assert bag(theirs) == bag(scan(server, TABLE, columns=f"id, {lineage}").to_pylist())
        assert len({row["_row_id"] for row in theirs}) == len(theirs)
