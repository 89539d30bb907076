"""A commit whose reply was lost is sent again, lands once, and is never called a failure."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import lake
import pytest
import requests
from lake import history, ids, rows
from pyiceberg.catalog.rest import RestCatalog


def idempotency_key():
    milliseconds = (time.time_ns() // 1_000_000).to_bytes(6)
    text = uuid.UUID(bytes=milliseconds + os.urandom(10), version=4).hex
    return {"Idempotency-Key": str(uuid.UUID(text[:12] + "7" + text[13:]))}


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("keyed", [False, True], ids=["no key", "key"])
@pytest.mark.parametrize("stale", [False, True], ids=["fresh", "rebased"])
def test_append_lands_once(server, table, proxy, stale, keyed, restart):
    headers = {f"header.{k}": v for k, v in idempotency_key().items()} if keyed else {}
    writer = RestCatalog("proxied", uri=proxy.url, **headers).load_table("db.t")
    table.append(rows(1))
    if not stale:
        writer.refresh()
    proxy.drop_replies = True
    with pytest.raises(requests.ConnectionError):
        writer.append(rows(2))
    [lost] = proxy.commits()
    table.append(rows(3))
    if restart:
        server.restart()

    headers = {**lost.headers, "Accept-Encoding": "identity"}
    reply = server.request("POST", lost.path, lost.body, headers).ok()

    sent = lost.json()["updates"][0]["snapshot"]["snapshot-id"]
    assert sent in [snapshot["snapshot-id"] for snapshot in reply["metadata"]["snapshots"]]
    assert len(history(server)) == 4
    assert ids(table) == [0, 1, 2, 3]


def test_copies_that_arrive_together_land_once(server, table):
    request = lake.append_request(table, rows(1))

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: lake.send(server, request).status, range(8)))

    assert statuses == [200] * 8
    assert len(history(server)) == 2


def test_resend_is_known_after_its_snapshot_has_retired(server, catalog):
    keep_few = {"lakegate.snapshots.target": "2", "lakegate.snapshots.min-age": "0s"}
    table = lake.create(catalog, keep_few | {"lakegate.maintenance": "auto"})
    request = lake.append_request(table, rows(0))
    lake.send(server, request).ok()
    for row_id in range(1, 6):
        table.append(rows(row_id, part=row_id))
    assert table.snapshot_by_id(request["updates"][0]["snapshot"]["snapshot-id"]) is None
    server.restart()

    assert lake.send(server, request).status == 200
    assert ids(table) == list(range(6))


@pytest.mark.parametrize("keyed", [False, True], ids=["no key", "key"])
def test_create_with_rows_is_not_refused_when_resent(server, proxy, keyed):
    headers = {f"header.{k}": v for k, v in idempotency_key().items()} if keyed else {}
    server.catalog().create_namespace("db")
    client = RestCatalog("proxied", uri=proxy.url)
    creation = client.create_table_transaction("db.t", lake.schema())
    creation.append(rows(1))
    creation._table.catalog = RestCatalog("proxied", uri=proxy.url, **headers)
    proxy.drop_replies = True
    with pytest.raises(requests.ConnectionError):
        creation.commit_transaction()
    [lost] = proxy.commits()
    server.restart()

    assert server.request("POST", lost.path, lost.body, lost.headers).status == 200
    assert len(history(server)) == 1


def test_idempotency_key_replays_each_kind_of_change(server):
    assert "idempotency-key-lifetime" in server.call("GET", "/v1/config")
    definition = {"name": "t", "schema": lake.schema().model_dump()}
    rename = {
        "source": {"namespace": ["db"], "name": "t"},
        "destination": {"namespace": ["db"], "name": "u"},
    }
    for to, request in [
        ("/v1/namespaces", {"namespace": ["db"]}),
        ("/v1/namespaces/db/tables", definition),
        ("/v1/tables/rename", rename),
    ]:
        key = idempotency_key()
        first = lake.send(server, request, key, to)
        server.restart()
        again = lake.send(server, request, key, to)
        assert (again.status, again.ok()) == (first.status, first.ok())
        assert lake.send(server, request, idempotency_key(), to).status in (404, 409)

    key = idempotency_key()
    assert server.request("DELETE", lake.path("u"), headers=key).status == 204
    lake.create(server.catalog(), name="u")
    assert server.request("DELETE", lake.path("u"), headers=key).status == 204
    purge = lake.path("u") + "?purgeRequested=true"
    assert server.request("DELETE", purge, headers=key).status == 422
    assert server.catalog().table_exists("db.u")


def test_idempotency_key_replays_a_final_refusal(server, catalog):
    key = idempotency_key()
    assert server.request("DELETE", "/v1/namespaces/db", headers=key).status == 404
    catalog.create_namespace("db")

    assert server.request("DELETE", "/v1/namespaces/db", headers=key).status == 404
    assert catalog.namespace_exists("db")
