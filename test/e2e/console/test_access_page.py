"""Principals, grants and limits in the console."""

import re

from harness.browser import expect
from harness.console import ADMIN, MARKUP, button, check_looks, sign_in, start_guarded


def principal_of(server, token):
    headers = {"Authorization": f"Bearer {token}"}
    return server.request("GET", "/api/v1/me", headers=headers).ok()["principal"]


def take_token(page):
    token = page.get_by_role("dialog", name="The token of etl").locator("pre").inner_text()
    check_looks(page)
    button(page, "Done").click()
    expect(page.locator("body")).not_to_contain_text(token)
    return token


def test_an_admin_manages_principals_grants_and_limits(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    scope = f"{MARKUP} & #.*"
    page = sign_in(visit(server, "#/access"), ADMIN)
    dialog = page.get_by_role("dialog")
    button(page, "Create a principal").click()
    dialog.get_by_label("Name").fill("etl")
    button(page, "Create").click()
    first = take_token(page)
    assert principal_of(server, first) == "etl"
    button(page, "Rotate etl").click()
    button(page, "Rotate").click()
    second = take_token(page)
    assert (principal_of(server, first), principal_of(server, second)) == (None, "etl")

    for each in (scope, "db.t"):
        button(page, "Grant access").click()
        dialog.get_by_label("To", exact=True).fill("etl")
        dialog.get_by_label("Scope").fill(each)
        dialog.get_by_label("Level").select_option("write")
        button(page, "Grant").click()
        expect(page.get_by_role("table", name="Grants")).to_contain_text(f"etl{each}write")

    def limits():
        return server.call("GET", "/api/v1/limits")["limits"]

    button(page, "Set a limit").click()
    dialog.get_by_label("Subject").fill(scope)
    dialog.get_by_label("Requests a second").fill("200")
    dialog.get_by_label("Stored bytes", exact=True).fill("3")
    dialog.get_by_label("Unit of stored bytes").select_option(label="TiB")
    check_looks(page)
    button(page, "Set limit").click()
    expect(page.get_by_role("table", name="Limits")).to_contain_text(re.compile("of 200.*of 3 TiB"))
    check_looks(page)
    button(page, f"Change the limit of {scope}").click()
    dialog.get_by_label("Requests a second").fill("")
    button(page, "Set limit").click()
    expect(page.get_by_role("table", name="Limits")).not_to_contain_text("of 200")
    assert [(limit.keys() - {"usage"}, limit["stored-bytes"]) for limit in limits()] == [
        ({"subject", "stored-bytes"}, 3 * 2**40)
    ]
    button(page, f"Remove the limit of {scope}").click()
    button(page, "Remove").click()
    expect(page.get_by_text("There is no limit.")).to_be_visible()

    page.get_by_label("Filter by name or scope").fill("<IMG")
    expect(page.get_by_role("table", name="Grants").locator("tbody tr")).to_have_count(1)
    button(page, f"Revoke etl {scope}").click()
    button(page, "Revoke").click()
    expect(page.get_by_role("table", name="Grants")).to_have_count(0)
    page.get_by_label("Filter by name or scope").fill("")
    button(page, "Remove etl").click()
    button(page, "Remove").click()
    expect(page.get_by_role("region", name="Grants")).not_to_contain_text("db.t")
    assert principal_of(server, second) is None


def test_others_see_only_what_their_token_may_do(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    ann, bob = (server.call("POST", "/api/v1/principals", {"name": n}) for n in ("ann", "bob"))
    for grant in ("admin ann sales.*", "read ann logs.*", "read bob sales.t", "read bob hr.*"):
        server.cli("grant", *grant.split())
    for subject in ("ann", "hr.*"):
        server.call("POST", "/api/v1/limits", {"subject": subject, "requests-per-second": 999})

    page = sign_in(visit(server, "#/access"), ann["token"])
    expect(page.get_by_role("table", name="Limits")).to_contain_text("ann")
    buttons = page.get_by_role("main").get_by_role("button")
    expect(buttons).to_have_text(["Grant access", "Revoke…", "Revoke…"])
    expect(button(page, "Revoke bob sales.t")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text(re.compile("hr|Principals"))

    button(page, "Sign out").click()
    sign_in(page, bob["token"])
    expect(page.get_by_role("table", name="Grants")).to_contain_text("hr.*")
    expect(page.get_by_role("table", name="Limits")).to_contain_text("hr.*")
    expect(buttons).to_have_count(0)
