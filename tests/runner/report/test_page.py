"""The report in headless Chromium."""

import json
import re

import pytest
from helpers import MINE, QUIET
from studies import kernels_by_size, saved

from benchmarks.simulated import simulated_study
from runner.report.answer.study import answer
from runner.report.page.render import write_page
from runner.report.plots.gallery import gallery
from runner.support import units

PHONE = {"width": 390, "height": 740}
UNFOLD = "document.querySelectorAll('details').forEach(part => part.open = true)"
# The least size of any text as it is shown, and the texts of a plot's axis that overlap or leave the screen.
SMALLEST_TEXT = """Math.min(...[...document.body.querySelectorAll('*')]
    .filter(node => node.checkVisibility() && [...node.childNodes].some(child => child.data?.trim()))
    .map(node => parseFloat(getComputedStyle(node).fontSize) * (node.getScreenCTM?.().a ?? 1)))"""
CLASHING_TICKS = """[...document.querySelectorAll('.x-ticks:not(.slanted), .y-ticks')].flatMap(axis => {
    const ticks = [...axis.children].filter(tick => tick.checkVisibility());
    const boxes = ticks.map(tick => tick.getBoundingClientRect());
    const touch = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return ticks.filter((_, i) => boxes[i].left < 0 || (i && touch(boxes[i - 1], boxes[i]))).map(t => t.textContent);
})"""
HOSTILE = "</script><img src=x onerror=alert(1)>'\"${alert(2)}\u2028{{7*7}}"


def written(results, folder):
    write_page(folder / "report.html", results, gallery(results))
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def sizes(tmp_path_factory):
    """70 cases, and the address of their page."""
    results = kernels_by_size()
    return results, written(results, tmp_path_factory.mktemp("sizes"))


def assert_legible(page):
    page.evaluate(UNFOLD)
    assert page.evaluate(SMALLEST_TEXT) >= 11
    assert page.evaluate(CLASHING_TICKS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def cases_table(page):
    page.evaluate(UNFOLD)
    return page.locator(".section", has=page.get_by_role("heading", name="Cases")).locator(".table")


@pytest.mark.slow
def test_an_overlay_leads_with_a_real_regression_in_compares_own_figures(shell, call, page, study):
    arguments = (*QUIET, *MINE, "workload=acting", "workload.sleep=0.01", "measure.processes=4")
    study(*arguments, name="old")
    shell.study(*arguments, name="new", env={"SLOWDOWN": "6.6"})
    (finding,) = json.loads(call("compare", "old", "new", "--json", code=1))["cases"]
    printed = call("report", "old", "new")
    page.set_viewport_size(PHONE)
    page.goto((shell.folder / "report" / "report.html").as_uri())
    first = page.locator("#answer li").first.inner_text()
    assert first.startswith(f"Slower in new than in old: acting numpy takes {units.number(finding['ratio'])}×")
    assert first in printed
    assert "as fast as" not in page.locator("body").text_content()
    assert page.locator("header figure .row b").inner_text() == f"{units.number(finding['ratio'])}× slower"
    cells = page.locator("tr.bad td").all_inner_texts()
    times = map(units.duration, (finding["before_s"], finding["after_s"]))
    assert cells[:5] == [*times, f"{finding['ratio']:.3f}", units.ratio_interval(finding["interval"], 3), "slower"]
    assert_legible(page)


@pytest.mark.parametrize("size", [PHONE, {"width": 1920, "height": 1000}], ids=["phone", "desk"])
@pytest.mark.slow
def test_70_cases_open_with_the_answer_and_its_plot(sizes, page, size):
    results, address = sizes
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size(size)
    page.goto(address)
    assert page.locator("#answer li").all_inner_texts() == [statement.text for statement in answer(results)]
    plot = page.locator("header figure").bounding_box()
    assert plot["y"] + plot["height"] <= size["height"]
    assert_legible(page)
    assert [url for url in requests if not url.startswith("data:")] == [address]


@pytest.mark.slow
def test_it_reads_without_scripts(sizes, browser):
    with browser.new_page(java_script_enabled=False, viewport=PHONE) as page:
        page.goto(sizes[1])
        assert page.locator("#answer").inner_text().startswith("Fastest: kernel=tuned")
        assert page.locator("header path.dots:visible").count() == 5
        page.get_by_role("heading", name="Cases").click()
        assert page.get_by_role("rowheader", name="qgan depth=1 kernel=simd").first.is_visible()


@pytest.mark.slow
def test_tables_sort_by_value_and_filter_inside_a_sandbox(sizes, page, tmp_path):
    """The frame is set up as MLflow's is."""
    results, address = sizes
    (tmp_path / "outer.html").write_text(f'<iframe sandbox="allow-scripts" src="{address}" width=900 height=900>')
    page.goto((tmp_path / "outer.html").as_uri())
    table = cases_table(page.frames[1])
    names = table.locator("tbody th:visible")
    seconds = {case["name"]: case["total"]["median_s"] for case in results["cases"]}
    for sign in (1, -1):
        table.get_by_role("button", name="median").click()
        shown = [sign * float(f"{seconds[name]:.3g}") for name in names.all_inner_texts()]
        assert (len(shown), shown) == (70, sorted(shown))
    table.get_by_role("searchbox").fill("SIMD depth=1")
    assert names.all_inner_texts() == [f"qgan depth={depth} kernel=simd" for depth in (14, 13, 12, 11, 10, 1)]
    assert "6 of 70 rows" in table.inner_text()


@pytest.mark.slow
def test_a_table_says_that_it_scrolls_and_keeps_its_names_in_view(sizes, page):
    page.set_viewport_size(PHONE)
    page.goto(sizes[1])
    table = cases_table(page)
    table.get_by_text("Scroll for more columns → and rows ↓").wait_for()
    scroller = table.locator(".scroller")
    scroller.evaluate("box => box.scrollTo(9999, 9999)")
    box = scroller.bounding_box()
    assert table.locator("tbody th").last.bounding_box()["x"] == pytest.approx(box["x"], abs=2)
    assert table.locator("thead th").last.bounding_box()["y"] == pytest.approx(box["y"], abs=2)


@pytest.mark.parametrize("touch", [False, True], ids=["hover", "tap"])
@pytest.mark.slow
def test_a_mark_tells_its_values(sizes, browser, touch):
    results, address = sizes
    slowest = max(results["cases"], key=lambda case: case["relative"]["ratio"])
    with browser.new_page(viewport=PHONE, has_touch=touch) as page:
        page.goto(address)
        area = page.locator("header .area")
        (area.tap if touch else area.hover)(position={"x": area.bounding_box()["width"] - 3, "y": 2})
        tip = page.locator("#tip")
        assert tip.inner_text().startswith(
            f"{slowest['name']}\nrelative time: {units.number(slowest['relative']['ratio'])}× ("
        )
        assert 0 <= tip.bounding_box()["x"] <= PHONE["width"] - tip.bounding_box()["width"]


@pytest.mark.parametrize("x", [None, "workload.kernel", "workload.depth"])
@pytest.mark.slow
def test_users_text_stays_text_and_in_its_place(page, tmp_path, x):
    values = [HOSTILE, "日本語のカーネル", "a" * 400 + "1" + "a" * 400, "a" * 400 + "2" + "a" * 400]
    rows = [{"workload.kernel": value, "workload.depth": depth} for value in values for depth in (1, 2)]
    results = simulated_study(rows, lambda row: 1 + values.index(row["workload.kernel"]), x)
    results |= {"title": HOSTILE, "name": HOSTILE, "command": HOSTILE}
    for case in results["cases"]:
        case |= {"notes": [HOSTILE], "curves": {HOSTILE: [1, 2, 3]}, "metrics": {f"operation_s/{HOSTILE}": 1}}
        case["pictures"] = [case["pictures"][0] | {"name": HOSTILE}]
    results["cases"][-1] |= {"status": "failed", "reason": HOSTILE, "log_tail": HOSTILE}
    alarms = []
    for event in ("dialog", "pageerror"):
        page.on(event, lambda alarm: alarms.append(alarm))
    page.set_viewport_size(PHONE)
    page.goto(written(results, tmp_path))
    table = page.locator(".table").first
    assert table.locator("tbody th").last.bounding_box()["height"] < 150
    assert len(set(table.locator("tbody th").all_inner_texts())) == 8
    assert_legible(page)
    assert (page.locator("script").count(), page.locator("[onerror]").count()) == (1, 0)
    assert page.locator("pre").all_text_contents() == [HOSTILE, HOSTILE]
    page.locator("[data-plot=operations] .area").first.hover()
    assert page.locator("#tip").text_content().startswith(HOSTILE)
    assert page.locator("#tip *").count() == 0
    assert alarms == []


def test_the_image_files_take_such_text_too(call, shell):
    results = simulated_study([{"workload.kernel": HOSTILE}, {"workload.kernel": "日本語 $x$"}], lambda row: 1, None)
    call("report", saved(shell.folder / "study", results))
    drawing = (shell.folder / "study" / "plots" / "total_time.svg").read_text()
    assert "kernel=日本語 $x$" in drawing
    assert not re.search("<img|</script", drawing)
