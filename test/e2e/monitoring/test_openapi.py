"""docs/openapi.yaml against the server: the same routes, and real replies that fit its schemas."""

import json
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import write_deltalake
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from pyiceberg.exceptions import CommitFailedException

from harness.kafka import Kafka
from harness.postgres import Postgres
from harness.server import ROOT
from harness.waiting import wait_until

SPEC = yaml.safe_load((ROOT / "docs" / "openapi.yaml").read_text())
TOKEN = "t" * 40
JSON = "application/json"


def strict(node):
    """With references followed, and no field allowed that the document does not name."""
    if isinstance(node, list):
        return [strict(item) for item in node]
    if not isinstance(node, dict):
        return node
    made = {key: strict(value) for key, value in node.items() if key != "$ref"}
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return strict(SPEC["components"][kind][name]) | made
    if made.get("type") in ("object", ["object", "null"]) and "properties" in made:
        made.setdefault("additionalProperties", False)
    return made


OPERATIONS = {
    operation["operationId"]: (method.upper(), path, item.get("parameters", []), operation)
    for path, item in strict(SPEC["paths"]).items()
    for method, operation in item.items()
    if method != "parameters"
}
NEED_SOURCES = {name for name, (*_, op) in OPERATIONS.items() if op["tags"] == ["sources"]}


class Api:
    """Makes each call from the document, and checks the reply against it."""

    def __init__(self, server, answered):
        self.server, self.answered = server, answered

    def __call__(self, operation_id, body=None, status=None, accept="*/*", **given):
        method, path, shared, operation = OPERATIONS[operation_id]
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": JSON, "Accept": accept}
        query = {}
        for parameter in shared + operation.get("parameters", []):
            name = parameter["name"]
            key = name.lower().replace("-", "_").replace(".", "_")
            if name == "table":
                given.setdefault(key, "db.t")
            if key not in given:
                assert not parameter.get("required"), name
                continue
            value = given.pop(key)
            Draft202012Validator(parameter["schema"]).validate(value)
            text = value if isinstance(value, str) else json.dumps(value)
            if parameter["in"] == "path":
                path = path.replace(f"{{{name}}}", quote(text, safe=""))
            else:
                (query if parameter["in"] == "query" else headers)[name] = text
        assert not given, "these are not documented"
        if body is not None:
            Draft202012Validator(operation["requestBody"]["content"][JSON]["schema"]).validate(body)
            body = json.dumps(body)

        reply = self.server.request(method, path, body, headers, query)
        assert reply.status == status if status else reply.status // 100 == 2, reply.body
        responses = operation["responses"]
        if str(reply.status) in responses:
            self.answered.add(operation_id)
        documented = responses[str(reply.status) if reply.status < 400 else "default"]
        own_headers = {name for name in reply.headers if name.startswith("Lakegate-")}
        assert own_headers <= set(documented.get("headers", {}))
        if "content" not in documented:
            assert reply.body == b""
            return None
        media = documented["content"][reply.headers.get_content_type()]
        if "schema" not in media:
            return reply.body
        Draft202012Validator(media["schema"]).validate(reply.json())
        return reply.json()


def ingest_and_read(api):
    sender = {"lakegate_producer": "p", "lakegate_sequence": 1}
    first = api("ingestRows", {"id": 1}, wait="visible", **sender)["snapshot-id"]
    bad = {"id": 3, "_change": "-D"}
    api("ingestRows", [{"id": 2}, bad], on_error="dead-letter", wait="visible")
    api("ingestRows", bad, status=400)
    api("retryDeadLetters")
    api("exportLogs", {})
    api("getProducer", producer="p")
    api("replay")
    api("discard")
    event = {"op": "c", "after": {"id": 1}, "source": {"table": "orders"}}
    api("ingestEvents", event, table="db.events", key="id")
    api("routeEvents", event, namespace="db", key="id")

    for accept in ["application/x-ndjson", "text/csv", "application/vnd.apache.arrow.stream"]:
        api("scanRows", accept=accept, columns="id", where="id > 0", limit=5, snapshot=first)
        api("readChanges", accept=accept, **{"from": first})
    api("scanRows", explain=True)
    api("scanRows", table="db.missing", status=404)
    api("putConsumer", name="c", snapshot=first, expires_after="1h")
    api("getConsumer", name="c")
    api("listConsumers")
    api("deleteConsumer", name="c")

    api("openTransaction", {"id": "a", "timeout": "1m", "prepared-timeout": "1h"})
    api("ingestRows", {"id": 3}, transaction="a")
    api("prepareTransaction", id="a")
    api("commitTransaction", id="a")
    api("openTransaction", {"id": "b"})
    assert api("listTransactions", prefix="b")["transactions"]
    api("abortTransaction", id="b")
    api("getTransaction", id="a")


def maintain_and_watch(api):
    api("startTask", task="compact", dry_run=True)
    api("startTask", task="compact", wait=True)
    job = api("startTask", task="expire-snapshots", retain_last=5, status=202)["job"]
    api("getJob", job=job, wait=True)
    api("listJobs")
    api("listHeldTables", search=True)
    api("compareWithStorage")
    api("reconcile", adopt=True)
    api("describeLayout")
    api("previewLifecycle", lakegate_snapshots_max="1", lakegate_snapshots_target="1")

    catalog = api.server.catalog(token=TOKEN)
    row = pa.table({"id": [1]})
    properties = {"lakegate.commit.rebase": "off", "commit.retry.num-retries": "0"}
    stale = catalog.create_table("db.raced", row.schema, properties=properties)
    catalog.load_table("db.raced").append(row)
    with pytest.raises(CommitFailedException):
        stale.append(row)
    assert api("getActivity", table="db.raced")["conflicts"]
    next(api.server.warehouse.glob("db/raced-*/metadata/snap-*")).parent.rename(
        api.server.data / "lost"
    )
    assert api("verifyTable", table="db.raced")["problems"]

    api("ingestRows", {"id": 1}, table="db.damaged")
    next(api.server.warehouse.glob("db/damaged-*/_staging/*")).write_bytes(b"")
    catalog.load_table("db.damaged")
    assert api("describeTable", table="db.damaged")["set-aside"]
    catalog.load_table("db.t").transaction().set_properties(
        {"lakegate.mirrors": "delta"}
    ).commit_transaction()
    wait_until(lambda: api("describeTable")["mirrors"]["delta"]["status"] == "current")
    wait_until(lambda: api("getOverview", since=0)["alerts"])
    assert api("searchTables", match="db", limit=1, cluster=True)["tables"]
    api("countStorageRequests")


def undo(api):
    api("cloneTable", table="db.u", source="db.t")
    api("createTag", table="db.u", name="start", retain="1d")
    deleted = api("deleteRows", table="db.u", where="id = 1")["snapshot-id"]
    api("revertCommit", table="db.u", snapshot=deleted, skip_conflicts=True)
    api("rollBack", table="db.u", snapshot="start")
    assert api("listHistory", table="db.u", limit=5, removals=True)["snapshots"]
    api("eraseRows", table="db.u", where="id = 1", dry_run=True)
    api("eraseRows", table="db.u", where="id = 1")
    api.server.catalog(token=TOKEN).drop_table("db.u")
    assert api("listDroppedTables")["tables"]
    api("undropTable", table="db.u", **{"as": "db.v"})
    api("backUp")


def import_files(api):
    folder = api.server.warehouse / "old" / "day=1"
    folder.mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), folder / "a.parquet")
    for dry_run in [True, False]:
        api("importTable", {"source": folder.parent.as_uri()}, table="db.old", dry_run=dry_run)
    source = api.server.warehouse / "delta"
    write_deltalake(source, pa.table({"id": [1]}))
    api("importTable", {"source": source.as_uri(), "follow": True}, table="db.followed")
    api("describeTable", table="db.followed")
    api("takeOverTable", table="db.followed")


def administer(api):
    api("describeCaller")
    api("listRoutes")
    api("createPrincipal", {"name": "ann"}, status=201)
    api("rotateToken", name="ann")
    api("listPrincipals")
    api("grant", {"principal": "ann", "scope": "db.*", "level": "read"})
    api("listGrants", principal="ann")
    api("revoke", principal="ann", scope="db.*")
    api("setLimit", {"subject": "db.*", "stored-bytes": 1000, "bytes-per-second": None})
    api("setLimit", {"subject": "ann", "requests-per-second": 10, "bytes-per-second": 1000})
    assert len(api("listLimits")["limits"]) == 2
    api("removeLimit", subject="db.*")
    api("dropPrincipal", name="ann")
    assert api("listAudit", limit=2, since="1h")["next-before"]

    lock = {"namespace": "db", "name": "nightly"}
    token = api("acquireLock", {"ttl": "1m", "holder": "job"}, **lock)["token"]
    api("acquireLock", status=409, **lock)
    api("renewLock", {"token": token}, **lock)
    api("getLock", **lock)
    api("listLocks", namespace="db")
    api("releaseLock", {"token": token}, **lock)
    api("getCommitter")
    api("listNodes")


def test_it_is_valid_and_lists_exactly_the_servers_routes(server):
    validate(SPEC)
    served = server.call("GET", "/api/v1/routes")["routes"]
    assert {(method, path): op["x-need"] for method, path, _, op in OPERATIONS.values()} == {
        (route["method"], route["path"]): route["need"]
        for route in served
        if route["path"].startswith(("/api/v1/", "/otlp/"))
    }


def test_every_operation_answers_as_documented(start_server, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    answered = set()
    api = Api(start_server("--admin-token-file", str(tmp_path / "token")), answered)
    for tour in [ingest_and_read, undo, maintain_and_watch, import_files, administer]:
        tour(api)
    # No user's token opens these.
    unguarded = Api(start_server(), answered)
    for operation_id in ["askToPublish", "announceLoad", "beginTurn", "endTurn"]:
        unguarded(operation_id, {"table-id": 1}, status=421)
    unguarded("askForFigures", {"history-ms": 1000})
    unguarded("runSql", {"sql": "SELECT 1"})
    assert answered == set(OPERATIONS) - NEED_SOURCES


@pytest.mark.slow
def test_the_sources_operations_answer_as_documented(server, tmp_path):
    api = Api(server, set())
    with Kafka(tmp_path) as kafka:
        topic = kafka.create_topic()
        kafka.produce(topic, [{"id": 1}])
        settings = {"name": "s", "brokers": kafka.brokers, "topics": [topic], "table": "db.k"}
        api("addSource", settings, status=201)
        wait_until(lambda: api("getSource", name="s")["rows"])
        api("pauseSource", name="s")
        api("seekSource", name="s", to="latest", topic=topic)
        api("resumeSource", name="s")
        api("listSources")
        api("removeSource", name="s")
    with Postgres(tmp_path, {"wal_level": "logical"}) as pg:
        pg.sql("CREATE TABLE t (id int PRIMARY KEY)")
        settings = {"name": "d", "type": "postgres", "url": pg.url, "namespace": "db"}
        api("addSource", settings, status=201)
        api("changeSource", {"tables": ["t"]}, name="d")
        wait_until(lambda: api("getSource", name="d")["tables"])
        api("resyncSource", name="d")
        wait_until(lambda: api("getSource", name="d")["state"] == "running")
        assert api("checkSource", name="d")["equal"]
    assert api.answered == NEED_SOURCES
