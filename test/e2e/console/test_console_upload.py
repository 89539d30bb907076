"""An upload shows what it will do before it does it."""

import re

from harness.browser import expect
from harness.console import button, check_looks


def choose_file(page, file, text):
    file.write_text(text)
    page.locator("input[type=file]").set_input_files(file)


def test_types_and_losses_come_first_and_are_mended_with_buttons(server, visit, tmp_path):
    page = visit(server)

    button(page, "Upload a file").first.click()
    dialog = page.get_by_role("dialog")
    choose_file(
        page,
        tmp_path / "sales.csv",
        "<i>id</i>,blank,paid,due,amount\n"
        "<b>1</b>,,2026-01-31,03/04/2026,1234567890123456.78\n"
        "<b>2</b>,,n/a,05/06/2026,0.1\n",
    )
    expect(dialog).to_contain_text("is ambiguous")
    expect(button(page, "Upload")).to_be_disabled()
    button(page, "Day, month, year").click()
    expect(dialog).to_contain_text("This creates uploads.sales with 2 rows.")
    expect(dialog).to_contain_text("Left out, since no value shows a type: blank.")
    expect(dialog).to_contain_text("rounds numbers such as 1234567890123456.78")
    check_looks(page)
    button(page, "Read n/a as empty").click()
    samples = page.get_by_role("table", name="Sample rows")
    expect(samples).to_contain_text("paiddate, new")
    button(page, "Keep amount as text").click()
    expect(samples).to_contain_text("amountstring, new")
    expect(samples).to_contain_text(re.compile("<i>id</i>.*<b>1</b>2026-01-312026-04-03"))
    assert server.call("GET", "/v1/namespaces")["namespaces"] == []

    button(page, "Upload").click()
    expect(page.get_by_text("Added 2 rows to uploads.sales.")).to_be_visible()
    rows = server.read("uploads.sales").to_pylist()
    assert [(str(row["paid"]), row["amount"]) for row in rows] == [
        ("2026-01-31", "1234567890123456.78"),
        ("None", "0.1"),
    ]


def test_it_says_where_it_goes_and_asks_about_dates(server, visit, tmp_path):
    server.cli("create", "db.t", "id long, day date")
    page = visit(server, "#/tables/db.t")
    button(page, "Add rows").click()
    dialog = page.get_by_role("dialog")
    choose_file(page, tmp_path / "other.csv", 'city;"size, km"\nOslo;454\n')
    expect(dialog).to_contain_text(re.compile("none of its columns.*2 columns: city, size, km"))

    choose_file(page, tmp_path / "t.csv", "id,day\n1,03/04/2026\nx,05/06/2026\n")
    dialog.get_by_label("Table", exact=True).fill(" db. t ")
    page.get_by_label("Keep bad rows").check()
    expect(dialog).to_contain_text("2 dead letters")
    button(page, "Day, month, year").click()
    expect(dialog).to_contain_text(re.compile("1 dead letter kept apart.Line or row 3"))
    button(page, "Upload").click()
    expect(page.get_by_text("Added 1 row to db.t. 1 dead letter")).to_be_visible()
    assert [str(row["day"]) for row in server.read("db.t").to_pylist()] == ["2026-04-03"]


def test_a_keyed_table_says_that_rows_are_replaced(server, visit, tmp_path):
    server.cli("create", "db.t", "id long, city string", "--key", "id")
    page = visit(server, "#/tables/db.t")
    button(page, "Add rows").click()
    choose_file(page, tmp_path / "t.csv", "id,city\n1,Oslo\n")
    expect(page.get_by_role("dialog")).to_contain_text("will change the rows with the same keys")


def test_it_asks_for_a_changed_file_and_reports_losses(server, visit, tmp_path):
    server.post_rows("uploads.2026_01_sales", [{"id": 1}], wait="visible")
    page = visit(server)
    expect(page.get_by_role("table", name="Tables")).to_be_visible()
    button(page, "Upload a file").click()
    file = tmp_path / "2026.01.sales.json"
    choose_file(page, file, '{"id": 2} and more that is not JSON\n')
    expect(page.get_by_role("alert")).to_be_visible()
    file.write_text('{"id": 2, "id": 3}\n')
    button(page, "Check again").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose it again")
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("dialog")).to_contain_text("1 row with values that did not fit")
    button(page, "Upload").click()
    expect(page.get_by_text(re.compile("Added 1 row.*1 row with values"))).to_be_visible()


def test_answers_do_not_carry_over_to_the_next_file(server, visit, tmp_path):
    page = visit(server)
    button(page, "Upload a file").first.click()
    choose_file(page, tmp_path / "first.csv", "id,day\n1,03/04/2026\n")
    button(page, "Day, month, year").click()
    expect(button(page, "Upload")).to_be_enabled()
    choose_file(page, tmp_path / "second.csv", "id,day\n1,05/06/2026\n")
    expect(page.get_by_role("dialog")).to_contain_text("is ambiguous")
    expect(button(page, "Upload")).to_be_disabled()
