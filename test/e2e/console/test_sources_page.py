"""Sources in the console, and what their trouble means for their tables."""

import re
from contextlib import closing

from confluent_kafka import Producer

from harness.browser import expect
from harness.console import ADMIN, MARKUP, button, check_looks, sign_in, start_guarded
from harness.ports import free_port
from harness.postgres import Postgres
from harness.server import table_path
from harness.waiting import wait_until

SOURCES = "/api/v1/sources"


def status_of(server, table):
    return server.call("GET", table_path(table, "/activity"))["status"]


def test_a_database_is_added_checked_and_copied_again(server, visit, tmp_path):
    with Postgres(tmp_path / "postgres", {"wal_level": "logical"}) as database:
        for table in ("orders", f'"{MARKUP}"'):
            database.sql(f"CREATE TABLE {table} (id int PRIMARY KEY)")
            database.sql(f"INSERT INTO {table} VALUES (1), (2)")
        page = visit(server, "#/sources")
        button(page, "Add a database").click()
        for label, text in {"Name": "shop", "Into namespace": "db", "URL": database.url}.items():
            page.get_by_label(label, exact=True).fill(text)
        check_looks(page)
        button(page, "Add source").click()
        source = page.get_by_role("region", name="Source shop")
        expect(source).to_contain_text(re.compile(r"Running.*Tables copied2 of 2Lag\d"))
        expect(source).to_contain_text(MARKUP)
        button(page, "Check against the database").click()
        expect(source).to_contain_text("Last checkAll equal")

        server.post_rows("db.orders", [{"id": 3}], wait="visible")
        button(page, "Check against the database").click()
        expect(source).to_contain_text(re.compile("1 different.*3 rows here, 2 there"))
        check_looks(page)
        wait_until(lambda: status_of(server, "db.orders") == "warning")
        tables = server.call("GET", "/api/v1/tables")["tables"]
        assert [table["status"] for table in tables] == ["warning", "ok"]
        button(page, "Resync db.orders").click()
        expect(page.get_by_role("table", name="Tables to replace").locator("td")).to_have_text(
            [re.compile("db.orders$"), re.compile("3$"), re.compile("2$")]
        )
        button(page, "Resync").click()
        wait_until(lambda: server.read("db.orders").num_rows == 2)
        expect(source).to_contain_text(re.compile("Running.*2 of 2"))
        button(page, "Check against the database").click()
        expect(source).to_contain_text("Last checkAll equal")


def test_a_broker_that_is_down_troubles_its_table_and_little_else(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    server.post_rows("db.fed", [{"id": 1}])
    page = sign_in(visit(server, "#/sources"), ADMIN)
    button(page, "Add a Kafka source").click()
    for label, text in {"Name": "s", "Into table": "db.fed", "Topics": "t"}.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_label("Brokers").fill("127.0.0.1:99999x")
    button(page, "Add source").click()
    expect(page.get_by_role("alert")).to_contain_text("'127.0.0.1:99999x' needs a port")
    page.get_by_label("Brokers").fill(f"127.0.0.1:{free_port()}")
    button(page, "Add source").click()
    expect(page.get_by_role("region", name="Source s")).to_contain_text("Retrying")

    page.get_by_role("link", name="Tables", exact=True).first.click()
    tables = page.get_by_role("main").get_by_role("table", name="Tables")
    expect(tables).to_contain_text("db.fedWarningIt does not follow its source")
    tables.get_by_role("link", name="db.fed").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("its source s: .*refused"))
    check_looks(page)
    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "read", "ann", "db.fed")
    headers = {"Authorization": f"Bearer {token}"}
    seen = server.request("GET", table_path("db.fed", "/activity"), headers=headers).ok()
    assert (seen["status"], seen["failing-source"]) == ("warning", None)
    assert 0 < server.log().count("Connection refused") < 10

    page.get_by_role("link", name="Sources", exact=True).click()
    button(page, "Pause").click()
    # The driver's own double click does not number its clicks.
    button(page, "Resume").dispatch_event("click", {"detail": 2})
    check_looks(page)
    assert server.call("GET", f"{SOURCES}/s")["state"] == "paused"


def test_a_pattern_that_matches_no_topic_gives_a_notice(server, visit):
    # librdkafka's own stand-in for a broker, which listens on loopback.
    with closing(Producer({"test.mock.num.brokers": 1})) as holder:
        [broker] = holder.list_topics(timeout=60).brokers.values()
        pattern = "^<b>none"
        flags = ["--brokers", f"{broker.host}:{broker.port}", "--topic", pattern, "--table", "db.t"]
        assert f"no topic matches {pattern} yet" in server.cli("sources", "add", "s", *flags).stdout
        page = visit(server, "#/sources")
        expect(page.get_by_text(f"No topic matches {pattern} yet")).to_be_visible()
