"""Dead letters, rescued values, followed tables and filters."""

import pyarrow as pa
from deltalake import write_deltalake

from harness.browser import expect
from harness.console import (
    ODD_TABLE,
    QUOTED_MARKUP,
    button,
    check_looks,
    open_tab,
    page_of,
    rows_of,
)
from harness.reading import scan
from harness.server import table_path

KEEP = {"on-error": "dead-letter"}
CSV = {"Content-Type": "text/csv"}


def test_dead_letters_are_paged_from_the_newest(server, visit, tmp_path):
    server.cli("create", ODD_TABLE, "id long, n long")
    server.post(ODD_TABLE, '{"n": "first"}', query=KEEP).ok()
    file = tmp_path / "<b>día 1.csv"
    file.write_text("id,n\n" + "".join(f"{n},<img src=x{n}>\n" for n in range(2, 1102)))
    server.cli("ingest", ODD_TABLE, file, "--on-error=dead-letter")

    page = visit(server, page_of(ODD_TABLE, "dead-letters"))
    letters = rows_of(page, "Dead letters")
    expect(letters.first).to_contain_text(f"Line 1101{file.name}")
    expect(letters.first).to_contain_text("1101,<img src=x1101>")
    check_looks(page)
    server.post(ODD_TABLE, '{"n": "late"}', query=KEEP).ok()
    for line in range(1001, 1, -100):
        button(page, "Older").click()
        expect(letters.first).to_contain_text(f"Line {line}<b>")
    button(page, "Older").click()
    expect(letters).to_contain_text(['{"n": "first"}'])
    expect(page.get_by_text("1,101 to 1,101 of 1,101")).to_be_visible()

    page.get_by_role("link", name="Query them").click()
    page.get_by_label("Filter").fill("reason LIKE '%first%'")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell", name='{"n": "first"}', exact=True)).to_have_count(2)


def test_a_retry_on_a_keyed_table_asks_before_it_replaces_rows(server, visit):
    server.cli("create", "db.t", "id long not null, day date", "--key=id")
    server.post("db.t", "id,day\n1,01/02/2026\n2,never\n", headers=CSV, query=KEEP).ok()
    page = visit(server, page_of("db.t", "dead-letters"))
    button(page, "Retry…").click()
    expect(page.get_by_role("dialog")).to_contain_text("This sends 2 letters")
    server.post("db.t", "id,day\n3,03/02/2026\n", headers=CSV, query=KEEP).ok()
    page.get_by_label("Date order").select_option("dmy")
    button(page, "Retry").click()
    check_looks(page)
    assert scan(server, "db.t").num_rows == 0
    page.get_by_label("Replace those rows").check()
    button(page, "Retry").click()
    expect(page.get_by_text("1 row landed, and 1 failed again.")).to_be_visible()
    expect(rows_of(page, "Dead letters")).to_contain_text(["2,never", "3,03/02/2026"])
    assert [str(day) for day in scan(server, "db.t")["day"]] == ["2026-02-01"]


def test_a_quote_that_is_left_open_costs_only_its_row(server):
    server.cli("create", "db.t", "id long, note string")
    # The rows between the quotes fill several of the reader's chunks.
    for between in (2, 100_000):
        plain = "".join(f"{n},plain text\n" for n in range(between))
        body = f'id,note\n1,"open\n{plain}4,"two\nlines"\n5,"fine"\n'
        reply = server.post("db.t", body, headers=CSV, query=KEEP).ok()
        assert (reply["rows"], reply["dead-letters"]) == (between + 2, 1)
    for letter in scan(server, "db.t_dead_letters").to_pylist():
        assert (letter["position"], letter["text"]) == (2, '1,"open')
        assert "never closed" in letter["reason"]

    # These may be one field with a bare quote in it, whose lines must not become rows.
    for rest in ('2,b\n3,a 5" nail\n', '2,b\n3,5",x\n'):
        body = f'id,note\n0,a\n1,"open\n{rest}'
        assert server.post("db.t", body, headers=CSV, query=KEEP).ok()["rows"] == 1
    reasons = scan(server, "db.t_dead_letters")["reason"].to_pylist()
    assert sum("runs over 3 lines" in reason for reason in reasons) == 2


def test_rescued_values_move_into_a_retyped_column(server, visit):
    server.post_rows("db.t", [{"price": 1, "user": {QUOTED_MARKUP: 1}}], wait="visible")
    server.cli("set", "db.t", "lakegate.schema.retype-below=0")
    misfits = [
        {"price": 1.5},
        {"price": 2.5, "user": {QUOTED_MARKUP: QUOTED_MARKUP}},
        {"": 2**63 - 1},
    ]
    server.post_rows("db.t", misfits)
    page = visit(server, page_of("db.t", "rescued"))
    fields = rows_of(page, "Rescued values")
    expect(fields).to_contain_text(
        ["pricelong21.52.5", str(2**63 - 1), f"user.{QUOTED_MARKUP}long1"]
    )
    check_looks(page)

    button(fields.first, "Retype…").click()
    expect(page.get_by_label("New type")).to_have_value("double")
    page.get_by_label("New type").fill("boolean")
    button(page, "Check").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("New type").fill("double")
    button(page, "Check").click()
    expect(page.get_by_role("dialog")).to_contain_text(["Files to copy"])
    check_looks(page)
    button(page, "Retype").click()
    expect(fields).to_have_count(2)
    assert sorted(scan(server, "db.t")["price"].drop_null().to_pylist()) == [1, 1.5, 2.5]

    server.post_rows("db.t", [{"price": "n/a"}] * 10_500)
    page.reload()
    expect(page.get_by_text("10,502 rows, of which 10,000 are sampled")).to_be_visible()


def test_a_followed_table_offers_only_what_works(start_server, visit, tmp_path):
    source = tmp_path / "sources" / "orders"
    for number in (1, 2):
        write_deltalake(source, pa.table({"id": [number]}), mode="append")
    server = start_server("--allow-location", str(source.parent))
    server.cli("import", "db.t", source, "--follow")
    write_deltalake(source, pa.table({"id": [3]}), mode="append")
    page = visit(server, page_of("db.t"))
    panel = page.get_by_role("region", name="Follows another table")
    expect(panel).to_contain_text(f"{source}FormatDeltaVersion shown2,")
    expect(button(page, "Add rows")).to_have_count(0)
    (source / "_delta_log" / f"{3:020}.json").write_text(QUOTED_MARKUP)
    expect(panel).to_contain_text("DelayUp to")
    expect(panel).to_contain_text(server.describe("db.t")["follows"]["error"])
    check_looks(page)

    open_tab(page, "History")
    expect(rows_of(page, "Commits").get_by_role("link")).to_have_count(2)
    expect(page.get_by_role("button", name="…")).to_have_count(0)
    open_tab(page, "Files")
    expect(page.get_by_role("region", name="File sizes")).to_be_visible()
    expect(button(page, "Compact…")).to_have_count(0)
    open_tab(page, "Lifecycle")
    expect(page.get_by_role("group", name="Snapshots")).to_be_visible()
    expect(page.get_by_role("group", name="Time partitions")).to_have_count(0)
    open_tab(page, "Maintenance")
    expect(button(page, "Run expire-snapshots")).to_be_visible()
    check_looks(page)
    for offered in rows_of(page, "Tasks").get_by_role("button").all():
        task = offered.get_attribute("aria-label").removeprefix("Run ")
        job = server.call("POST", table_path("db.t", f"/maintenance/{task}?wait=true"))
        assert job["status"] == "done", job

    server.cli("set", "db.t", "--unset", "lakegate.import.follows")
    expect(button(page, "Add rows")).to_be_visible()
    expect(button(page, "Run compact")).to_be_visible()


def test_filters_survive_back_tabs_and_other_tables(server, visit):
    server.post_rows("db.t", [{"a-b": 1, "Order Total": n} for n in range(5)])
    server.post_rows("db.u", [{"id": 1}])
    page = visit(server, page_of("db.t", "data"))
    box, rows = page.get_by_label("Filter"), rows_of(page, "Rows")
    box.fill("order total > 2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_text("in backticks: `Order Total`")).to_be_visible()
    check_looks(page)
    box.fill("`Order Total` > 2")
    page.get_by_label("Limit").select_option("500")

    def is_filtered():
        expect(box).to_have_value("`Order Total` > 2")
        expect(page.get_by_label("Limit")).to_have_value("500")
        expect(rows).to_have_count(2)

    is_filtered()
    for come_back in (page.go_back, lambda: open_tab(page, "Data")):
        open_tab(page, "Schema")
        expect(box).to_have_count(0)
        come_back()
        is_filtered()
    page.goto(f"{server.url}/{page_of('db.u', 'data')}")
    expect(rows).to_have_count(1)
    page.goto(f"{server.url}/{page_of('db.t', 'data')}")
    is_filtered()
    page.reload()
    is_filtered()
