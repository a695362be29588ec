import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.drills.server import ROOT, Server, table_file

EXAMPLE = ROOT / "examples/life-insurance.csv"
TABS = ["Coefficients", "Effects", "Diagnostics", "Compare links", "What if"]
SETTLED = "() => !document.querySelector('.waiting, .plot > div:empty:not([hidden] *)')"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, name):
    return page.locator(f'[name="{name}"]:visible')


def send(page, name, contents):
    page.locator("#file").set_input_files({"name": name, "mimeType": "text/csv", "buffer": contents})


def fit(page, formula, family="gaussian"):
    field(page, "formula").fill(formula)
    field(page, "family").select_option(family)
    press(page, "Fit")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    page.wait_for_function(SETTLED)
    return page.get_by_role("tabpanel", name=name)


def row(scope, heading):
    return scope.get_by_role("row").filter(has=scope.page.get_by_role("rowheader", name=heading, exact=True))


def expect_fault(page, name, text):
    expect(field(page, name)).to_have_accessible_description(re.compile(text))
    expect(field(page, name)).to_be_focused()


def run_commands(scope, **options):
    """What the curl commands on show give, when pasted into a shell."""
    commands = scope.locator(".command pre").all_text_contents()
    return [json.loads(subprocess.run(["sh", "-c", text], capture_output=True, **options).stdout) for text in commands]


def test_the_example_from_file_to_prediction(page):
    """The figures are R's, from glm(factor(bought) ~ age + log(income) + region, binomial)."""
    press(page, "Fit the example")
    expect(row(page.get_by_role("table", name="Columns"), "region")).to_contain_text("text")
    coefficients = open_tab(page, "Coefficients")
    cells = ["0.05677", "0.008736", "0.03965 to 0.07390", "< 0.001", "1.058"]
    expect(row(coefficients, "age").get_by_role("cell")).to_have_text(cells)
    expect(coefficients.locator(".plot svg")).to_contain_text("Odds ratio")

    effects = open_tab(page, "Effects")
    effects.get_by_label("Variable").select_option("region")
    expect(row(effects, "region: north against east")).to_be_visible()
    expect(effects.locator(".plot svg")).to_contain_text("west")

    diagnostics = open_tab(page, "Diagnostics")
    expect(diagnostics).to_contain_text("Goodness of fit.")
    expect(diagnostics.locator(".plot svg")).to_have_count(3)

    comparison = open_tab(page, "Compare links")
    expect(comparison).to_contain_text(re.compile("Robust:|Fragile:"))
    expect(row(comparison, "probit")).to_contain_text("459.22")
    expect(comparison.locator(".plot svg")).to_contain_text("cauchit")

    what_if = open_tab(page, "What if")
    field(page, "column:age").fill("40")
    field(page, "column:income").fill("55")
    field(page, "column:region").select_option("north")
    expect(what_if.locator(".value")).to_have_text("0.582")
    field(page, "column:income").fill("-1")
    expect_fault(page, "column:income", "log")
    expect(what_if.locator(".value")).to_have_count(0)


def test_every_curl_command_runs(page):
    press(page, "Fit the example")
    for name in TABS:
        assert open_tab(page, name).locator(".command").count() > 0, name
    for name, sign in (("Links", ".plot svg"), ("Derivations", ".steps")):
        page.get_by_role("link", name=name).click()
        expect(page.locator(f"{sign}:visible")).to_be_visible()
    replies = run_commands(page, cwd=EXAMPLE.parent)
    assert [reply for reply in replies if "detail" in reply] == []
    assert {"n_rows", "coefficients", "spec", "effects", "verdict", "mean", "steps"} <= set().union(*replies)


def test_errors_appear_beside_their_fields(page):
    press(page, "Use the example")
    expect(field(page, "formula")).to_be_focused()
    fit(page, "bought ~ agee", "binomial")
    expect_fault(page, "formula", "Did you mean 'age'")
    fit(page, "bought ~ age", "poisson")
    expect_fault(page, "family", "needs numbers")
    page.get_by_text("More options").click()
    field(page, "exposure").select_option("income")
    page.get_by_text("More options").click()
    fit(page, "bought ~ age", "binomial")
    expect_fault(page, "exposure", "needs the log link")
    expect(page.get_by_role("alert")).to_have_count(1)


def test_a_dropped_file_is_read_again_with_options(page):
    lines = "y;x;code\n1,5;1;10\n2,5;2;20\n3;NA;10\n4,5;4;20\n7;5;10\n"
    script = "text => { const sent = new DataTransfer(); sent.items.add(new File([text], 'a.csv')); return sent; }"
    expect(page.locator("#drop-zone")).to_be_visible()
    page.dispatch_event("#drop-zone", "drop", {"dataTransfer": page.evaluate_handle(script, lines)})
    columns = page.get_by_role("table", name="Columns")
    expect(row(columns, "x").get_by_role("cell")).to_have_text(["number", "1"])
    page.get_by_text("Reading options").click()
    field(page, "text_columns").fill("code")
    press(page, "Read again")
    expect(row(columns, "code")).to_contain_text("text")
    fit(page, "y ~ x")
    expect(page.locator("#results > .warning")).to_contain_text("missing")
    send(page, "empty.csv", b"")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    expect(page.get_by_role("table")).to_have_count(0)


def test_names_and_levels_stay_text(page, tmp_path):
    name, level, file = "<img src=x> `it's` $(echo)", "<b>a</b> & 'b'", "it's <i>$(mine).csv"
    lines = [f"y,{name}", *(f"{y},{level if y < 10 else 'plain'}" for y in range(1, 30))]
    (tmp_path / file).write_text("\n".join(lines))
    send(page, file, (tmp_path / file).read_bytes())
    press(page, "y")
    press(page, name)
    press(page, "Fit")
    for tab in TABS:
        expect(open_tab(page, tab).get_by_role("alert")).to_have_count(0)
    expect(page.locator(".value")).to_have_text("5.000")  # The mean of 1 to 9.
    expect(open_tab(page, "Effects").locator(".plot svg")).to_contain_text(level)
    expect(page.locator("#file-name")).to_have_text(file)
    expect(page.locator("main").locator("img, b, i")).to_have_count(0)
    assert [reply for reply in run_commands(page, cwd=tmp_path) if "detail" in reply] == []


def test_long_work_shows_its_progress_and_can_be_cancelled(page, server):
    def still_running(route):
        progress = {"stage": "fitting", "iteration": 3, "deviance": 1.0}
        route.fulfill(json=route.fetch().json() | {"state": "running", "progress": progress})

    send(page, "large.csv", table_file(seed=1, rows=130_000))
    page.route(
        "**/v1/jobs/*", lambda route: still_running(route) if route.request.method == "GET" else route.fallback()
    )
    fit(page, "y ~ x0 + group", "binomial")
    expect(page.locator("#model-status")).to_contain_text("Fitting, iteration 3")
    with page.expect_response(lambda reply: reply.request.method == "DELETE"):
        press(page, "Cancel")
    assert server.call("GET", "/v1/jobs")["total"] == 0
    page.unroute_all(behavior="wait")
    press(page, "Try again")
    expect(page.locator(".figures")).to_contain_text("130,000")


def test_the_keyboard_is_enough(page):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    tab_to(page.get_by_role("button", name="Use the example"))
    page.keyboard.press("Enter")
    expect(field(page, "formula")).to_be_focused()
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("tab", name="Coefficients"))
    page.keyboard.press("ArrowLeft")
    tab_to(page.get_by_role("slider", name="age"))
    page.keyboard.press("End")
    expect(page.get_by_role("tabpanel").locator("pre")).to_contain_text('"age":69')


def test_a_narrow_screen_never_scrolls_sideways(page):
    page.set_viewport_size({"width": 340, "height": 700})
    press(page, "Fit the example")
    for name in TABS:
        open_tab(page, name)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, name
    page.get_by_role("link", name="Derivations").click()
    press(page, "Show all")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_every_link_is_drawn_beside_its_formulas(page):
    page.goto("/#links")
    expect(page.get_by_role("article")).to_have_count(3)
    for box in page.get_by_role("checkbox").all():
        box.check()
    expect(page.get_by_role("article")).to_have_count(12)
    expect(page.locator(".plot svg")).to_contain_text("quantile")
    expect(page.locator("mjx-container > svg")).to_have_count(36)
    expect(page.locator("merror")).to_have_count(0)
    field(page, "distribution").fill("nonsense")
    page.keyboard.press("Enter")
    expect_fault(page, "distribution", "nonsense")


def test_stepping_through_derivations(page):
    page.goto("/#derivations")
    steps = page.locator(".steps li")
    press(page, "Next step")
    page.keyboard.press("ArrowRight")
    expect(steps).to_have_count(3)
    for family in ("Gamma", "Tweedie"):  # One starts from a density, and the other from a variance function.
        field(page, "family").select_option(label=family)
        press(page, "Derive")
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{family} family")
        press(page, "Show all")
        assert steps.count() > 3 and page.locator("merror").count() == 0, family

    press(page, "Derive from this density")
    expect(page.get_by_role("heading", level=1)).to_have_text("Your density")
    assert run_commands(page.locator("#derivation"))[0]["canonical_link"]["text"] == "log(mu/(1 + mu))"
    field(page, "density").fill("2 * p * (1 - p)^y")
    page.keyboard.press("Enter")
    expect_fault(page, "density", "1")


def test_a_service_with_a_key_asks_for_it(page, tmp_path):
    key = "a-key-for-the-tests"
    with Server(tmp_path, api_keys=key) as guarded:
        page.goto(guarded.url)
        field(page, "key").fill("wrong")
        page.keyboard.press("Enter")
        expect_fault(page, "key", "does not accept")
        field(page, "key").fill(key)
        page.keyboard.press("Enter")
        press(page, "Fit the example")
        expect(page.locator(".figures")).to_contain_text("458.8")
        assert key not in page.content()
        (model,) = run_commands(page.locator("#model-status"), env={"API_KEY": key, "PATH": os.environ["PATH"]})
        assert model["n_obs"] == 400
        page.wait_for_function(SETTLED)


def test_the_reference_works_offline(page):
    page.goto("/docs")
    page.get_by_text("list_links", exact=True).click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("cauchit")


def test_only_the_pages_own_files_are_served(server):
    assert "default-src 'none'" in server.http.get("/").headers["Content-Security-Policy"]
    assert server.http.get("/assets/examples/life-insurance.csv").content == EXAMPLE.read_bytes()
    for path in ("web/%2e%2e/app.py", "web/", "web/a%00", "examples/simulate_life_insurance.py", "other/a.js"):
        assert server.http.get(f"/assets/{path}").json()["code"] == "not_found", path
