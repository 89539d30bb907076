import pyarrow as pa
import pyarrow.parquet as pq
from callers import SCHEMA, identifier, principal, renaming, send

from harness.waiting import wait_until


def entries(admin, **query):
    return admin.request("GET", "/api/v1/audit", query=query).ok()["entries"]


def told(admin, **query):
    fields = ("principal", "action", "subject", "detail", "outcome")
    return [tuple(entry[field] for field in fields) for entry in reversed(entries(admin, **query))]


def test_a_change_to_the_catalog_or_to_access_is_durable_with_its_entry(admin):
    user = principal(admin, "user", "admin", "db.*")
    user.call("POST", "/v1/namespaces", {"namespace": ["db"]})
    for _ in range(2):
        table = {"name": "t", "schema": SCHEMA}
        send(user, "POST", "/v1/namespaces/db/tables", table, headers={"Idempotency-Key": "k"}).ok()
    assert send(user, "POST", "/v1/namespaces/db/tables", table).status == 409
    user.cli("set", "db.t", "password=hunter2")
    user.describe("db.t")
    user.call("POST", "/v1/tables/rename", renaming("db.t", "db.u"))
    user.call("DELETE", "/v1/namespaces/db/tables/u?purgeRequested=true")
    admin.cli("grant", "revoke", "user", "db.*")

    admin.restart()
    assert told(admin) == [
        ("admin", "create-principal", "user", "", "done"),
        ("admin", "grant", "db.*", "admin to user", "done"),
        ("user", "create-namespace", "db.*", "", "done"),
        ("user", "create-table", "db.t", "", "done"),
        ("user", "commit", "db.t", "set-properties", "done"),
        ("user", "rename-table", "db.t", "db.t to db.u", "done"),
        ("user", "rename-table", "db.u", "db.t to db.u", "done"),
        ("user", "drop-table", "db.u", "purge", "done"),
        ("admin", "revoke", "db.*", "from user", "done"),
    ]
    assert len(entries(admin, subject="db.u", since="1h")) == 2
    assert "drop-table" in admin.cli("audit", "--principal", "user", "--limit", "1").stdout

    page = admin.call("GET", "/api/v1/audit?limit=4")
    assert page["entries"] + entries(admin, before=page["next-before"]) == entries(admin)
    for bad in ("limit=0", "since=then", "before=1", "subject=%00", "who=x"):
        assert admin.request("GET", f"/api/v1/audit?{bad}").status == 400, bad


def test_ingestion_and_refusals_are_counted_in_few_entries(admin):
    user = principal(admin, "user", "write", "db.t")
    for number in range(120):
        user.post_rows("db.t", [{"id": number}])
        assert user.post(f"db.other{number}", "{}").status == 403
    user.call("POST", "/api/v1/tables/db.t/maintenance/compact")

    assert admin.stop() == 0
    admin.start()
    logged = entries(admin, principal="user", action="ingest", limit="1000")
    counts = {(entry["outcome"], entry["subject"]): entry["requests"] for entry in logged}
    assert counts.pop(("done", "db.t")) == 120
    assert counts.pop(("refused", "(others)")) == 20
    assert counts == {("refused", f"db.other{number}"): 1 for number in range(100)}
    assert told(admin, action="maintain") == [("user", "maintain", "db.t", "compact", "done")]


def test_a_request_that_names_many_tables_makes_few_entries(admin):
    user = principal(admin, "user", "write", "db.*")
    names = [*(f"db.t{number}" for number in range(1000)), "other.t"]
    changes = [{"identifier": identifier(name)} for name in names]
    assert send(user, "POST", "/v1/transactions/commit", {"table-changes": changes}).status == 403
    assert sum(entry["requests"] for entry in entries(admin, principal="user", limit="999")) == 128


def test_an_entry_tells_a_dry_run_from_an_import(admin):
    folder = admin.data / "warehouse/old"
    folder.mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), folder / "a.parquet")
    for dry_run in ("true", "false"):
        admin.call("POST", f"/api/v1/tables/db.t/import?dry-run={dry_run}", {"source": str(folder)})
    assert [entry[3] for entry in told(admin, action="import")] == ["dry-run", ""]


def test_entries_go_after_their_retention(admin):
    principal(admin, "user")
    assert entries(admin)
    wait_until(lambda: not entries(admin, since="1s"))
    admin.flags += ["--audit-retention", "1s"]
    admin.restart()
    wait_until(lambda: not entries(admin))


def test_an_entry_is_stored_before_its_reply(admin):
    user = principal(admin, "user", "write", "db.t")
    user.post_rows("db.t", [{"id": 1}])
    assert user.post("db.other", "{}").status == 403
    admin.restart()
    assert [entry[2:] for entry in told(admin, principal="user", action="ingest")] == [
        ("db.t", "", "done"),
        ("db.other", "", "refused"),
    ]
    for _ in range(2):
        admin.call("POST", "/api/v1/tables/db.t/maintenance/expire-snapshots?retain-last=1")
    admin.restart()
    assert [entry["requests"] for entry in entries(admin, action="maintain")] == [2]
