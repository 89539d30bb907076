"""Each route of the server's own list, and each Flight call, as each kind of caller."""

import json
import re

import pyarrow as pa
import pytest
from callers import (
    SCHEMA,
    VIEW_VERSION,
    flight_options,
    holding,
    identifier,
    principal,
    renaming,
    send,
)
from pyarrow import flight

NAMES = ("db.ledger", "db.summary", "db.fresh")
GRANTS = {
    "stranger": ("admin", "elsewhere.*"),
    "other-writer": ("write", "db.other"),
    "reader": ("read", *NAMES),
    "writer": ("write", *NAMES),
    "owner": ("admin", *NAMES),
    "db-reader": ("read", "db.*"),
    "db-writer": ("write", "db.*"),
    "db-owner": ("admin", "db.*"),
    "all-reader": ("read", "*"),
    "all-writer": ("write", "*"),
}

NODES = set()
ADMIN = {"admin"}
OWN_DB = ADMIN | {"db-owner"}
WRITE_DB = OWN_DB | {"db-writer", "all-writer"}
READ_ALL = ADMIN | {"all-reader", "all-writer"}
READ_DB = WRITE_DB | READ_ALL | {"db-reader"}
OWN = OWN_DB | {"owner"}
WRITE = WRITE_DB | OWN | {"writer"}
READ = READ_DB | WRITE | {"reader"}
SEE_DB = READ | {"other-writer"}
WRITE_ANY = WRITE | {"other-writer", "stranger"}
OPENER = ADMIN | {"writer"}
SIGNED_IN = SEE_DB | {"stranger"}
UNKNOWN = {"nobody", "wrong-token"}
PUBLIC = SIGNED_IN | UNKNOWN

TABLE = "/api/v1/tables/{table}"
LOCKS = "/api/v1/namespaces/{namespace}/locks"
SPACE = "/v1/namespaces/{namespace}"
PAIMON = "/paimon/v1/lake/databases"
PAIMON_TABLE = PAIMON + "/{namespace}/tables/{table}"
DELTA_TABLE = (
    "/api/2.1/unity-catalog/delta/v1/catalogs/{catalog}/schemas/{namespace}/tables/{table}"
)
LEDGER, FRESH = ({"database": "db", "object": name} for name in ("ledger", "fresh"))
CHANGE = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
REGISTER = {"name": "fresh", "metadata-location": "file:///missing.json"}
GRANT = {"principal": "spare", "scope": "db.ledger"}

# Who may call each route, and what to send if that matters.
ROUTES = {
    "GET /": PUBLIC,
    "GET /console/{file}": PUBLIC,
    "GET /healthz": PUBLIC,
    "GET /readyz": PUBLIC,
    "GET /api/v1/me": PUBLIC,
    "POST /v1/oauth/tokens": PUBLIC,
    "GET /v1/config": SIGNED_IN,
    "GET /api/v1/routes": SIGNED_IN,
    "GET /api/v1/overview": SIGNED_IN,
    "GET /api/v1/tables": SIGNED_IN,
    "GET /api/v1/dropped-tables": SIGNED_IN,
    "POST /api/v1/sql": (SIGNED_IN, {"sql": "SELECT 1"}),
    "GET /metrics": READ_ALL,
    "GET /api/v1/storage": READ_ALL,
    "GET /api/v1/nodes": READ_ALL,
    "POST /api/v1/nodes/publish": NODES,
    "POST /api/v1/nodes/load": NODES,
    "POST /api/v1/nodes/begin-turn": NODES,
    "POST /api/v1/nodes/end-turn": NODES,
    "POST /api/v1/nodes/figures": NODES,
    "GET /api/v1/reconcile": ADMIN,
    "GET /api/v1/audit": ADMIN,
    "POST /api/v1/backup": ADMIN,
    "GET /api/v1/grants": SIGNED_IN,
    "POST /api/v1/grants": (OWN, {**GRANT, "level": "admin"}),
    "DELETE /api/v1/grants": (OWN, GRANT),
    "GET /api/v1/limits": SIGNED_IN,
    "POST /api/v1/limits": (ADMIN, {"subject": "spare", "requests-per-second": 1}),
    "DELETE /api/v1/limits": (ADMIN, {"subject": "spare"}),
    "GET /api/v1/principals": ADMIN,
    "POST /api/v1/principals": (ADMIN, {"name": "new"}),
    "POST /api/v1/principals/{name}/rotate": ADMIN,
    "DELETE /api/v1/principals/{name}": ADMIN,
    "GET /api/v1/sources": READ_ALL,
    "GET /api/v1/sources/{name}": READ_ALL,
    "POST /api/v1/sources": ADMIN,
    "POST /api/v1/sources/{name}/pause": ADMIN,
    "POST /api/v1/sources/{name}/resume": ADMIN,
    "POST /api/v1/sources/{name}/seek": ADMIN,
    "POST /api/v1/sources/{name}/check": ADMIN,
    "POST /api/v1/sources/{name}/resync": ADMIN,
    "PUT /api/v1/sources/{name}": ADMIN,
    "DELETE /api/v1/sources/{name}": ADMIN,
    "GET /api/v1/transactions": SIGNED_IN,
    "POST /api/v1/transactions": (WRITE_ANY, {}),
    "GET /api/v1/transactions/{id}": OPENER,
    "POST /api/v1/transactions/{id}/prepare": OPENER,
    "POST /api/v1/transactions/{id}/commit": OPENER,
    "POST /api/v1/transactions/{id}/abort": OPENER,
    f"GET {LOCKS}": READ_DB,
    f"GET {LOCKS}/{{name}}": READ_DB,
    f"POST {LOCKS}/{{name}}": WRITE_DB,
    f"POST {LOCKS}/{{name}}/renew": WRITE_DB,
    f"POST {LOCKS}/{{name}}/release": WRITE_DB,
    "POST /api/v1/namespaces/{namespace}/debezium": WRITE_DB,
    f"GET {TABLE}": READ,
    f"GET {TABLE}/rows": READ,
    f"GET {TABLE}/changes": READ,
    f"GET {TABLE}/activity": READ,
    f"GET {TABLE}/layout": READ,
    f"GET {TABLE}/lifecycle": READ,
    f"GET {TABLE}/history": READ,
    f"GET {TABLE}/committer": READ,
    f"GET {TABLE}/verify": READ,
    f"GET {TABLE}/jobs": READ,
    f"GET {TABLE}/jobs/{{job}}": READ,
    f"GET {TABLE}/producers/{{producer}}": READ,
    f"GET {TABLE}/consumers": READ,
    f"GET {TABLE}/consumers/{{name}}": READ,
    f"PUT {TABLE}/consumers/{{name}}": WRITE,
    f"DELETE {TABLE}/consumers/{{name}}": WRITE,
    f"POST {TABLE}/rows": (WRITE, {"id": 2}),
    f"POST {TABLE}/debezium": WRITE,
    f"POST {TABLE}/replay": WRITE,
    f"POST {TABLE}/dead-letters/retry": WRITE_DB,
    "POST /otlp/v1/logs": ADMIN | {"all-writer"},
    f"DELETE {TABLE}/rows": WRITE,
    f"POST {TABLE}/rollback": WRITE,
    f"POST {TABLE}/tags": WRITE,
    f"POST {TABLE}/revert": WRITE,
    f"POST {TABLE}/clone": WRITE,
    f"POST {TABLE}/erase": OWN,
    f"POST {TABLE}/undrop": OWN,
    f"POST {TABLE}/discard": OWN,
    f"POST {TABLE}/maintenance/{{task}}": WRITE,
    f"POST {TABLE}/import": ADMIN,
    f"POST {TABLE}/take-over": ADMIN,
    f"GET {TABLE}/reconcile": ADMIN,
    f"POST {TABLE}/reconcile": ADMIN,
    "GET /v1/namespaces": SIGNED_IN,
    "POST /v1/namespaces": (WRITE_DB, {"namespace": ["db", "inner"]}),
    f"GET {SPACE}": SEE_DB,
    f"HEAD {SPACE}": SEE_DB,
    f"POST {SPACE}/properties": (OWN_DB, {"updates": {"a": "b"}}),
    f"GET {SPACE}/views": SEE_DB,
    f"GET {SPACE}/views/{{view}}": READ,
    f"HEAD {SPACE}/views/{{view}}": READ,
    f"POST {SPACE}/views/{{view}}": (WRITE, CHANGE),
    f"POST {SPACE}/views": (
        WRITE,
        {"name": "fresh", "schema": SCHEMA, "view-version": VIEW_VERSION},
    ),
    f"POST {SPACE}/register-view": (ADMIN, REGISTER),
    "POST /v1/views/rename": (OWN, renaming("db.summary", "db.fresh")),
    f"DELETE {SPACE}/views/{{view}}": OWN,
    f"GET {SPACE}/tables": SEE_DB,
    f"GET {SPACE}/tables/{{table}}": READ,
    f"HEAD {SPACE}/tables/{{table}}": READ,
    f"GET {SPACE}/tables/{{table}}/credentials": READ,
    f"POST {SPACE}/tables/{{table}}/sign": (READ, {}),
    f"POST {SPACE}/tables/{{table}}/metrics": (READ, {"report-type": "scan-report"}),
    f"POST {SPACE}/tables/{{table}}/plan": (READ, {}),
    f"POST {SPACE}/tables/{{table}}/tasks": (READ, {"plan-task": ""}),
    f"DELETE {SPACE}/tables/{{table}}/plan/{{plan-id}}": READ,
    f"POST {SPACE}/tables/{{table}}": (WRITE, CHANGE),
    "POST /v1/transactions/commit": (
        WRITE,
        {"table-changes": [{"identifier": identifier("db.ledger"), **CHANGE}]},
    ),
    f"POST {SPACE}/tables": (WRITE, {"name": "fresh", "schema": SCHEMA}),
    f"POST {SPACE}/register": (ADMIN, REGISTER),
    "POST /v1/tables/rename": (OWN, renaming("db.ledger", "db.fresh")),
    f"POST {SPACE}/tables/{{table}}/unregister": OWN,
    f"DELETE {SPACE}/tables/{{table}}": OWN,
    f"DELETE {SPACE}": OWN_DB,
    "GET /paimon/v1/config": SIGNED_IN,
    f"GET {PAIMON}": SIGNED_IN,
    f"POST {PAIMON}": (WRITE_DB, {"name": "db"}),
    f"GET {PAIMON}/{{namespace}}": SEE_DB,
    f"GET {PAIMON}/{{namespace}}/tables": SEE_DB,
    f"GET {PAIMON}/{{namespace}}/views": SIGNED_IN,
    f"POST {PAIMON}/{{namespace}}/tables": (WRITE, {"identifier": FRESH}),
    "POST /paimon/v1/lake/tables/rename": (OWN, {"source": LEDGER, "destination": FRESH}),
    f"GET {PAIMON_TABLE}": READ,
    f"GET {PAIMON_TABLE}/snapshot": READ,
    f"GET {PAIMON_TABLE}/partitions": READ,
    f"POST {PAIMON_TABLE}": WRITE,
    f"POST {PAIMON_TABLE}/commit": WRITE,
    f"POST {PAIMON_TABLE}/rollback": WRITE,
    f"DELETE {PAIMON_TABLE}": OWN,
    f"DELETE {PAIMON}/{{namespace}}": OWN_DB,
    f"GET {DELTA_TABLE}": READ,
    f"GET {DELTA_TABLE}/credentials": READ,
    f"POST {DELTA_TABLE}": WRITE,
    f"POST {DELTA_TABLE}/metrics": READ,
}


@pytest.fixture
def callers(start_secured):
    admin = start_secured("--maintenance", "off")
    callers = {name: principal(admin, name, *grants) for name, grants in GRANTS.items()}
    principal(admin, "spare", "read", "db.ledger")
    for table in ("db.ledger", "db.other"):
        admin.post_rows(table, [{"id": 1}], wait="visible")
    view = {"name": "summary", "schema": SCHEMA, "view-version": VIEW_VERSION}
    admin.call("POST", "/v1/namespaces/db/views", view)
    callers["writer"].call("POST", "/api/v1/transactions", {"id": "nightly"})
    callers["writer"].post_rows("db.ledger", [{"id": 3}], transaction="nightly")
    unknown = {"nobody": holding(admin, ""), "wrong-token": holding(admin, "lg_" + "0" * 64)}
    return {**callers, **unknown, "admin": admin}


def walk(callers, allowed):
    """Calls each route as those who are allowed to, or as the others. Reads come first."""
    for route in sorted(ROUTES, key=lambda route: not route.startswith(("GET", "HEAD"))):
        who, document = ROUTES[route] if isinstance(ROUTES[route], tuple) else (ROUTES[route], None)
        method, pattern = route.split()
        values = {
            "table": "db.ledger" if pattern.startswith("/api/v1") else "ledger",
            **{"namespace": "db", "view": "summary", "id": "nightly", "task": "compact"},
            **{"file": "index.html", "job": "1", "name": "spare", "producer": "p"},
            **{"plan-id": "p", "catalog": "lake"},
        }
        path = pattern.format(**values)
        for name, caller in callers.items():
            if (name in who) != allowed:
                continue
            if method == "DELETE":
                yield route, name, caller.request(method, path, query=document)
            else:
                yield route, name, send(caller, method, path, document)


def everything(admin):
    paths = ["/api/v1/" + rest for rest in ("principals", "grants", "transactions?status=all")]
    paths += ["/api/v1/limits"]
    paths += ["/api/v1/tables/db.ledger/" + rest for rest in ("rows", "jobs", "consumers")]
    paths += ["/v1/namespaces/db" + rest for rest in ("", "/tables", "/tables/ledger", "/views")]
    paths += ["/v1/namespaces/db/views/summary", "/v1/namespaces?parent=db"]
    return [admin.call("GET", path) for path in paths]


def test_every_route_has_an_expectation(admin):
    served = admin.call("GET", "/api/v1/routes")["routes"]
    assert sorted(f"{route['method']} {route['path']}" for route in served) == sorted(ROUTES)


def test_every_route_serves_exactly_those_with_its_grant(callers):
    admin = callers["admin"]
    before = everything(admin)
    refusals = {}
    for route, name, reply in walk(callers, allowed=False):
        assert reply.status == (401 if name in UNKNOWN else 403), (route, name, reply.body)
        refusals[route, name] = reply.body
    assert everything(admin) == before

    for route, name, reply in walk(callers, allowed=True):
        is_served = reply.status < 500 or reply.status == 501
        assert is_served and reply.status not in (401, 403, 405), (route, name, reply.body)
        if (route, name) == ("GET /api/v1/overview", "reader"):
            assert b"ledger" in reply.body
        if name not in READ:
            assert not re.search(b"ledger|summary|nightly", reply.body), (route, name, reply.body)

    # The table and the view are gone by now, which a refusal does not give away.
    assert admin.request("GET", "/api/v1/tables/db.ledger").status == 404
    assert admin.request("GET", "/v1/namespaces/db/views/summary").status == 404
    for route, name, reply in walk(callers, allowed=False):
        assert reply.body == refusals[route, name], (route, name)


def test_every_flight_call_serves_exactly_those_with_its_grant(callers):
    admin = callers["admin"]
    path = flight.FlightDescriptor.for_path("db", "ledger")
    command = flight.FlightDescriptor.for_command(json.dumps({"table": "db.ledger"}))
    rows = pa.table({"id": [7]})

    with flight.connect(admin.flight_url) as client:
        # A ticket that the admin was given opens nothing by itself.
        ticket = client.get_flight_info(path, flight_options(admin)).endpoints[0].ticket

        def put(descriptor, options):
            with client.do_put(descriptor, rows.schema, options)[0] as writer:
                writer.write_table(rows)

        calls = [
            (READ, lambda options: client.get_flight_info(path, options)),
            (READ, lambda options: client.get_flight_info(command, options)),
            (READ, lambda options: client.get_schema(path, options)),
            (READ, lambda options: client.do_get(ticket, options).read_all()),
            (WRITE, lambda options: put(path, options)),
            (WRITE, lambda options: put(command, options)),
        ]
        for who, call in calls:
            for name, caller in callers.items():
                if name in who:
                    call(flight_options(caller))
                    continue
                # PyArrow's get_schema raises a plain OSError, with the status in its text.
                with pytest.raises((flight.FlightError, OSError)) as refusal:
                    call(flight_options(caller))
                status = "Unauthenticated" if name in UNKNOWN else "Unauthorized"
                assert status in repr(refusal.value), name

        # Whoever implements one of these must add it above. Strangers reach no handler at all.
        for call in (
            lambda options: list(client.list_flights(options=options)),
            lambda options: client.list_actions(options),
            lambda options: list(client.do_action(("any", b""), options)),
            lambda options: client.do_exchange(path, options)[1].read_all(),
        ):
            with pytest.raises(NotImplementedError):
                call(flight_options(admin))
            with pytest.raises(flight.FlightUnauthenticatedError):
                call(flight_options(callers["nobody"]))

    assert admin.read("db.ledger")["id"].to_pylist().count(7) == 2 * len(WRITE)
