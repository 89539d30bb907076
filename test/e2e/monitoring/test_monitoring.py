"""What an operator sees: metrics, the overview, a table's activity, alerts and logs."""

import json
import re
import time

import pyarrow as pa
import pytest
import yaml
from pyiceberg.exceptions import CommitFailedException

from harness import maintenance
from harness.alert_cases import firing_alerts, labels_of, seconds, write_series
from harness.audit import local_path
from harness.monitoring import (
    DEPLOY,
    alert_rules,
    labelled_tables,
    prometheus,
    running_prometheus,
    scrape,
)
from harness.postgres import Postgres, new_schema
from harness.server import ROOT, ndjson, table_path
from harness.waiting import wait_until

ROW = pa.table({"id": [1]})


def overview(server, headers=None, **query):
    return server.request("GET", "/api/v1/overview", headers=headers, query=query).ok()


def activity(server, table):
    return server.call("GET", table_path(table, "/activity"))


def firing(server):
    return {(alert["name"], alert["table"]): alert for alert in overview(server)["alerts"]}


def set_a_batch_aside(server, table):
    """Gives a function that repairs it."""
    before = set(server.warehouse.rglob("_staging/*"))
    server.post_rows(table, [{"id": 1}])
    (staged,) = set(server.warehouse.rglob("_staging/*")) - before
    content = staged.read_bytes()
    staged.write_bytes(content[: len(content) // 2])
    server.catalog().load_table(table)
    return lambda: staged.write_bytes(content)


def test_prometheus_takes_the_rules_and_each_fires(tmp_path):
    rules = alert_rules()
    text = (DEPLOY / "alerts_test.yml").read_text()
    assert re.findall(r'alertname="(\w+)"', text) == [rule["alert"] for rule in rules]
    # Another loader would take the values 0x40 for a hexadecimal number.
    suite = yaml.load(text, yaml.BaseLoader)
    step_s = seconds(suite["evaluation_interval"])
    with running_prometheus(tmp_path / "prometheus", []) as running:
        [group] = running.get("rules")["groups"]
        assert [rule["name"] for rule in group["rules"]] == [rule["alert"] for rule in rules]
        for number, case in enumerate(suite["tests"]):
            # Each case has two hours of its own, in the past.
            start_s = int(time.time()) - 7200 * (len(suite["tests"]) - number)
            write_series(running, case, start_s)
            for check in case["promql_expr_test"]:
                alerts = firing_alerts(
                    running, rules, start_s + seconds(check["eval_time"]), step_s
                )
                for alert in alerts:
                    del alert["severity"], alert["job"]
                expected = [labels_of(sample["labels"]) for sample in check["exp_samples"]]
                assert alerts == expected, (case["name"], check["eval_time"])


def test_the_server_prometheus_and_the_manual_have_the_same_rules(server):
    manual = (ROOT / "docs" / "reference" / "monitoring.md").read_text()
    shipped = []
    for rule in alert_rules():
        assert rule["annotations"]["action"] in manual
        if rule["alert"] == "LakegateDown":
            continue
        shipped.append(
            {
                "name": rule["alert"],
                "severity": rule["labels"]["severity"],
                "threshold": float(rule["expr"].rpartition(" > ")[2]),
                "for-ms": 60_000 * int(rule.get("for", "0m").removesuffix("m")),
                "title": rule["annotations"]["summary"],
                "action": rule["annotations"]["action"],
            }
        )
    assert overview(server)["alert-rules"] == shipped


def test_acknowledged_rows_are_counted_once(server):
    wait_until(lambda: overview(server)["history"]["time-ms"])
    body = ndjson([{"id": 1}, {"id": 2}, {"id": "bad"}])
    sender = {"Lakegate-Producer": "sensor-7", "Lakegate-Sequence": "1"}
    server.cli("create", "db.t", "id long")
    assert server.post("db.t", body).status == 400
    for _ in range(2):
        server.post("db.t", body, headers=sender, query={"on-error": "dead-letter"}).ok()
    for key in "ab":
        server.post("db.t", '{"id":3}', headers={"Idempotency-Key": key, "User-Agent": "x"}).ok()

    samples = scrape(server)
    assert samples["lakegate_ingest_rows_total"] == 4
    assert samples['lakegate_table_ingest_bytes_total{table="db.t"}'] == len(body) + 16
    assert samples['lakegate_table_dead_letters_total{table="db.t"}'] == 1
    assert samples["lakegate_ingest_ack_seconds_count"] == 3
    route = 'route="POST /api/v1/tables/{table}/rows"'
    assert samples[f'lakegate_http_requests_total{{code="400",{route}}}'] == 1
    writers = {w["name"]: (w["kind"], w["rows"]) for w in activity(server, "db.t")["writers"]}
    assert writers == {"sensor-7": ("http", 2), "x": ("http", 2)}

    wait_until(lambda: overview(server)["history"]["backlog-rows"][-1] == 5)
    now = overview(server)
    history = now["history"]
    times, rates = history["time-ms"], history["rows-per-second"]
    assert {len(values) for values in history.values()} == {len(times)}
    rows = sum(r * (b - a) / 1000 for r, a, b in zip(rates[1:], times, times[1:], strict=False))
    assert round(rows) == 4
    assert [p99 is not None for p99 in history["ack-p99-ms"]] == [rate > 0 for rate in rates]
    table = next(table for table in now["tables"] if table["name"] == "db.t")
    assert (table["status"], table["backlog-rows"]) == ("ok", 4)
    assert table["freshness-ms"] > 0 and table["rows-per-second"] > 0
    assert overview(server, since=times[-2])["history"]["time-ms"][0] == times[-1]
    assert server.request("GET", "/api/v1/overview?since=today").status == 400


def test_commits_are_counted_by_outcome_and_conflicts_keep_their_reasons(server, catalog):
    catalog.create_namespace("db")
    catalog.create_table("db.t", ROW.schema, properties={"commit.retry.num-retries": "0"})
    first, second = catalog.load_table("db.t"), catalog.load_table("db.t")
    first.append(ROW)
    second.append(ROW)
    server.cli("set", "db.t", "lakegate.commit.rebase=off")
    with pytest.raises(CommitFailedException):
        first.append(ROW)

    seen = activity(server, "db.t")
    assert seen["commits"] == {"direct": 1, "rebased": 1, "refused": 1, "failed": 0}
    ((writer,), (conflict,)) = seen["writers"], seen["conflicts"]
    assert (writer["kind"], writer["commits"]) == ("engine", seen["commits"])
    assert conflict["writer"].startswith("PyIceberg/") and conflict["request-id"]
    assert "rebase is off" in conflict["reason"]
    assert scrape(server)['lakegate_table_commits_total{table="db.t",outcome="rebased"}'] == 1
    assert server.request("GET", table_path("db.missing", "/activity")).status == 404


def test_labels_are_bounded_and_follow_renames_and_drops(server, catalog, tmp_path):
    odd = 'db.a"} 1 \\ <b>é'
    for name in [odd, *(f"db.t{n}" for n in range(119))]:
        server.post_rows(name, [{"id": 1}])
    for n in range(40):
        server.post("db.t0", '{"id": 1}', headers={"User-Agent": f"client-{n}"}).ok()
        server.request(["GET", "PATCH"][n % 2], f"/no/such/route/{n}")

    text = server.request("GET", "/metrics").body.decode()
    with prometheus(tmp_path / "prometheus", server) as query:
        assert odd in {found["metric"]["table"] for found in query('{table!=""}')}
    for name, kind in re.findall(r"^# TYPE (\S+) (\w+)$", text, re.MULTILINE):
        assert re.search(rf"^# HELP {name} \S", text, re.MULTILINE)
        assert re.fullmatch("[a-z0-9_]+", name) and name.endswith("_total") == (kind == "counter")
    assert "no/such" not in text
    samples = scrape(server)
    assert samples["lakegate_ingest_rows_total"] == 160
    tables = labelled_tables(samples)
    assert len(tables) == 100 and odd in tables and "db.t118" not in tables
    assert len(activity(server, "db.t0")["writers"]) == 32

    catalog.rename_table("db.t1", "db.renamed")
    server.cli("drop", "db.t2", "--purge")
    assert not {"db.t1", "db.t2"} & labelled_tables(scrape(server))
    assert len(labelled_tables(scrape(server)) - tables) == 2

    # Trouble gets a label beyond the cap.
    set_a_batch_aside(server, "db.late")
    wait_until(lambda: scrape(server).get('lakegate_table_set_aside_batches{table="db.late"}'))


def test_tables_in_trouble_come_first_with_their_causes(server):
    repair = set_a_batch_aside(server, "db.aside")
    for n in range(4):
        server.post_rows("db.broken", [{"id": n}], wait="visible")
    lost = next(local_path(server.describe("db.broken")["location"]).rglob("*.parquet"))
    content = lost.read_bytes()
    lost.unlink()
    for _ in range(3):
        assert maintenance.request(server, "db.broken", "compact", wait="true").status >= 400
    limits = ["--property=lakegate.snapshots.target=1", "--property=lakegate.snapshots.max=2"]
    server.cli("create", "db.busy", "id long", *limits)
    for table in ["db.busy"] * 4 + ["db.fine"]:
        server.post_rows(table, [{"id": 1}], wait="visible")

    wait_until(lambda: len(firing(server)) == 3)
    alerts = firing(server)
    assert "fails its checksum" in alerts["LakegateBatchesSetAside", "db.aside"]["cause"]
    assert lost.name in alerts["LakegateMaintenanceFailing", "db.broken"]["cause"]
    remedy = alerts["LakegateMaintenanceFailing", "db.broken"]["action"]
    assert "`lakegate maintain db.broken compact`" in remedy
    assert activity(server, "db.busy")["alerts"] == [alerts["LakegateSnapshotsCutShort", "db.busy"]]
    assert [(table["name"], table["status"]) for table in overview(server)["tables"]] == [
        ("db.aside", "critical"),
        ("db.busy", "warning"),
        ("db.broken", "warning"),
        ("db.fine", "ok"),
    ]
    samples = scrape(server)
    assert samples['lakegate_maintenance_failures{table="db.broken",task="compact"}'] == 3
    assert samples['lakegate_table_snapshots_cut_short{table="db.busy"}'] == 1
    assert samples['lakegate_alerts_firing{alert="LakegateBatchesSetAside"}'] == 1

    repair()
    server.cli("replay", "db.aside")
    lost.write_bytes(content)
    maintenance.run(server, "db.broken", "compact")
    server.cli("drop", "db.busy")
    wait_until(lambda: not firing(server))


def test_a_table_that_cannot_be_loaded_is_overdue_at_once(server):
    server.cli("create", "db.fine", "id long", "--property=lakegate.publish.interval=1h")
    for table in ["db.fine", "db.broken"]:
        server.post_rows(table, [{"id": 1}])
    folder = local_path(server.describe("db.broken")["location"])
    server.kill()
    for metadata in folder.rglob("*.metadata.json"):
        metadata.write_text("{")
    server.start()
    wait_until(lambda: scrape(server).get('lakegate_table_overdue_seconds{table="db.broken"}'))
    assert not scrape(server).get('lakegate_table_overdue_seconds{table="db.fine"}')
    server.kill()


def test_a_caller_learns_nothing_of_tables_without_a_grant(start_server, tmp_path):
    admin = {"Authorization": "Bearer " + "a" * 40}
    (tmp_path / "token").write_text("a" * 40)
    server = start_server("--admin-token-file", str(tmp_path / "token"))

    def cli(*arguments):
        return server.cli(*arguments, "--token", "a" * 40, "--json").stdout

    token = json.loads(cli("principal", "create", "ann"))["token"]
    ann = {"Authorization": f"Bearer {token}"}
    grant = json.dumps({"principal": "ann", "scope": "db.open", "level": "write"})
    server.request("POST", "/api/v1/grants", grant, admin).ok()
    limits = ["--property=lakegate.snapshots.target=1", "--property=lakegate.snapshots.max=2"]
    cli("create", "db.secret", "id long", *limits)
    cli("create", "db.open", "id long")
    for _ in range(4):
        server.post("db.secret", '{"id": 1}', headers=admin, query={"wait": "visible"}).ok()
    server.post("db.open", '{"id": 1}', headers=ann).ok()
    wait_until(lambda: overview(server, admin)["alerts"])

    seen = overview(server, ann)
    assert [table["name"] for table in seen["tables"]] == ["db.open"]
    assert seen["alerts"] == [] and "secret" not in json.dumps(seen)
    opened = server.request("GET", table_path("db.open", "/activity"), headers=ann).ok()
    assert opened["writers"][0]["principal"] == "ann"
    for path in ["/metrics", table_path("db.secret", "/activity")]:
        assert server.request("GET", path, headers=ann).status == 403
    for path in ["/metrics", "/api/v1/overview"]:
        refusal = server.request("GET", path)
        assert refusal.status == 401 and refusal.headers["X-Request-Id"]
    assert labelled_tables(scrape(server, admin)) == {"db.open", "db.secret"}


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_a_failed_request_is_found_in_the_log_by_its_id(start_server, log_format):
    server = start_server(*(["--log-format", "json"] if log_format == "json" else []))

    def id_for(sent):
        (echoed,) = server.request("GET", "/x", headers=sent).headers.get_all("X-Request-Id")
        return echoed

    refused = [{}, *({"X-Request-Id": text} for text in ["", "a b", 'a"', "é", "a" * 129])]
    made = {id_for(sent) for sent in refused}
    assert len(made) == len(refused) and all(re.fullmatch("[0-9a-f]{16}", id) for id in made)

    server.post_rows('db.a"b', [{"id": 1}], wait="visible")
    for metadata in server.warehouse.rglob("*.metadata.json"):
        metadata.write_text("{")
    server.restart()
    reply = server.request("GET", table_path('db.a"b'), headers={"X-Request-Id": "job-7.a"})
    assert (reply.status, reply.headers["X-Request-Id"]) == (500, "job-7.a")

    (line,) = (line for line in server.log().splitlines() if "job-7.a" in line)
    if log_format == "text":
        assert line.endswith(f"{reply.message} [request job-7.a]")
    else:
        entry = json.loads(line)
        assert (entry["level"], entry["request-id"]) == ("error", "job-7.a")
        assert entry["message"].endswith(reply.message) and entry["time"].endswith("Z")


def test_an_unknown_log_format_is_refused(start_server):
    with pytest.raises(RuntimeError, match="--log-format is text or json, not 'xml'"):
        start_server("--log-format", "xml")


@pytest.mark.slow
def test_the_nodes_figures_outlast_its_database(start_server, tmp_path):
    with Postgres(tmp_path / "postgres") as postgres:
        server = start_server("--state", new_schema(postgres.url))
        set_a_batch_aside(server, "db.t")
        wait_until(lambda: firing(server))
    wait_until(lambda: scrape(server)["lakegate_state_unreachable"])
    assert scrape(server)["lakegate_ingest_rows_total"] == 1
    wait_until(lambda: overview(server)["history"]["backlog-rows"][-1] is None)
