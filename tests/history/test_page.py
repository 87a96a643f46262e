"""The history page, in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from accuracy_bot.history.flow import write_page
from accuracy_bot.history.trend import Run, build_trend
from tests import needs
from tests.builders import attempt, case, crashed, passing, results, tensor
from tests.history.runs import RUNS

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = needs.chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, which must then log no error and ask for no other file."""
    path = tmp_path / "history.html"
    problems, pages = [], []

    def visit(runs=RUNS, **options):
        write_page(build_trend(runs), path)
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda it: it.url == path.as_uri() or problems.append(it.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []


def row(page, model):
    return page.locator(".case", has=page.get_by_text(model, exact=True))


def centre(page, model, column, columns=5):
    box = row(page, model).locator(".strip").bounding_box()
    return box["x"] + box["width"] * (column + 0.4) / columns, box["y"] + box["height"] / 2


def test_the_grid_has_each_status_under_its_commit(visit):
    page = visit()
    expect(page.locator(".model")).to_have_text(["breaks", "bumped", "steady"])
    look = "([x, y]) => (e => [e.classList[0], getComputedStyle(e).fill])"
    look += "(document.elementFromPoint(x, y))"
    cells = [
        page.evaluate(look, centre(page, model, column))
        for model in ("breaks", "bumped")
        for column in range(5)
    ]
    kinds = " ".join(kind for kind, _ in cells)
    assert kinds == "pass pass crash fail fail fail missing fail near near"
    assert len({colour for _, colour in cells}) == 5


def test_an_environment_change_is_marked_at_its_commit(visit):
    page = visit()
    expect(page.get_by_label("Environment changes")).to_contain_text("ddddddd triton 3.5 → 3.6")
    flag = page.locator(".axis .flag").bounding_box()
    left, right = (centre(page, "steady", column)[0] for column in (3, 4))
    assert left < flag["x"] + flag["width"] / 2 < (left + right) / 2
    expect(row(page, "steady").locator(".strip .environment")).to_have_count(1)


def test_a_row_opens_to_its_error_against_the_limit(visit):
    bumped = row(visit(), "bumped")
    expect(bumped.locator(".chart")).to_be_hidden()
    bumped.locator("summary").click()
    expect(bumped.locator(".events")).to_contain_text("pass, tolerance 0.001 → 0.005")
    failures, limit, passes = (
        bumped.locator(selector).evaluate("path => path.getBBox().y")
        for selector in (".failures", ".limit", ".dots:not(.failures)")
    )
    assert failures < limit < passes


def test_the_pointer_and_the_keyboard_give_a_cells_figures(visit):
    page = visit()
    tip = page.get_by_role("status")
    page.mouse.move(*centre(page, "breaks", 3))
    expect(tip).to_contain_text("breaks at ddddddd")
    expect(tip).to_contain_text("RMSE 0.9, eager 0.001, ratio 900")
    row(page, "breaks").locator("summary").press("ArrowLeft")
    expect(tip).to_contain_text("RuntimeError: boom")
    page.mouse.move(1, 1)
    expect(tip).to_be_hidden()


def test_filters(visit):
    page = visit()
    shown = page.locator(".model:visible")
    page.get_by_label("Hide steady passes").check()
    expect(shown).to_have_text(["breaks", "bumped"])
    page.get_by_role("searchbox").fill("INFER bump")
    expect(shown).to_have_text(["bumped"])
    page.get_by_role("searchbox").fill("steady")
    expect(page.get_by_text("No case matches.")).to_be_visible()


def test_text_from_results_stays_text(visit):
    text = '"></script><img src=x onerror=alert(1)><!--'
    of = case(text, text)
    runs = [
        Run(results(attempt(tensor(name=text), of=of, environment={text: value})), text)
        for value in ("1", text)
    ]
    page = visit([*runs, Run(results(crashed(error=text)))])
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    row(page, text).first.locator(".strip").hover()
    expect(page.get_by_role("status")).to_contain_text(f"Worst tensor: {text}")


def test_the_grid_and_the_charts_need_no_script(visit):
    page = visit(java_script_enabled=False)
    expect(row(page, "breaks").locator(".chart")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_hidden()


def test_65_models_and_200_commits_fit_the_window(visit):
    suite = results(*(passing(f"a_model_with_a_long_name_{n}.fb_in1k") for n in range(65)))
    page = visit([Run(suite)] * 200)
    expect(page.locator(".case")).to_have_count(65)
    for width in (400, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        page.locator(".case").last.scroll_into_view_if_needed()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        expect(page.locator(".axis")).to_be_in_viewport()
