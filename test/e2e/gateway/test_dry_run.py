"""A dry run of ingesting changes nothing, and foretells what the real request does."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.server import table_path


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def everything(server):
    """The metadata file and the staged rows of each table."""
    if not server.call("GET", "/v1/namespaces")["namespaces"]:
        return {}
    listed = server.call("GET", "/v1/namespaces/db/tables")["identifiers"]
    return {
        name: server.call("GET", f"/v1/namespaces/db/tables/{name}")["metadata-location"]
        for name in (table["name"] for table in listed)
    }


def missing(server):
    pass


def inferred(server):
    server.post_rows("db.t", [{"id": 1, "size": 2}], wait="visible")


def keyed(server):
    server.cli("create", "db.t", "id long, size double", "--key", "id")


def strict(server):
    server.cli("create", "db.t", "id long", "--property", "lakegate.schema.evolution=strict")


BODIES = [
    lines({"id": 5, "size": 1.5, "tags": ["a"], "none": None}),
    lines({"id": 5}, {"id": 6, "size": {"deep": 1}}, {"size": 3}),
    lines({"id": 5, "_change": "-D"}),
    '{"id": 5, "id": 6}\n',
    "{}\n",
    "id,size\n5,2.5\nx,3\n",
    parquet(id=[5], size=[0.1 + 0.2]),
]


@pytest.mark.parametrize("on_error", ["fail", "dead-letter"])
@pytest.mark.parametrize("prepare", [missing, inferred, keyed, strict])
def test_it_foretells_the_request(server, prepare, on_error):
    for body in BODIES:
        prepare(server)
        before = everything(server)
        path = table_path("db.t", f"/rows?on-error={on_error}")
        tried = server.request("POST", f"{path}&dry-run=true", body)
        assert everything(server) == before, body
        done = server.request("POST", f"{path}&wait=visible", body)
        assert tried.status == done.status, (body, tried.json(), done.json())
        if done.status == 200:
            report, reply = tried.json(), done.json()
            for count in ("rows", "dead-letters", "rescued"):
                assert report.get(count, 0) == reply.get(count, 0), (body, count)
            if reply["rows"] > 0:
                schema = server.read("db.t").schema
                columns = [column for column in report["columns"] if column["name"] != "_change"]
                assert [column["name"] for column in columns] == schema.names, body
                for column, field in zip(columns, schema, strict=True):
                    assert (column["type"] == "double") == pa.types.is_float64(field.type), body
                    assert "rounded" not in column
        for name in everything(server):
            server.cli("drop", f"db.{name}", "--purge")


def test_it_names_what_is_lost(server):
    body = (
        "blank,paid,amount,exact\n,2026-01-31,90071992547409.93,0.30000000000000004\n,n/a,1,1e-7\n"
    )
    report = server.request("POST", table_path("db.t", "/rows?dry-run=true"), body).json()
    paid, amount, exact = report["columns"]
    assert report["left-out"] == ["blank"]
    assert paid["text-because-of"] == ["n/a"]
    assert paid["samples"] == ["2026-01-31", "n/a"]
    assert amount["rounded"] == "90071992547409.93"
    assert "rounded" not in exact
