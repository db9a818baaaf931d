"""The real MLflow UI in headless Chromium. Set LUMIBENCH_SCREENSHOTS to a folder to keep what it showed."""

import os
import re

import pytest
from helpers import MINE, free_port, wait_for

from runner.commands import ui as ui_command

ODD_TEXT = "<b>x</b> :smile: @ada a|b *c* &amp;"
SOURCE = f"""
import time
from dataclasses import dataclass
from pathlib import Path

@dataclass
class Napping:
    kernel: str
    presentation = {{"settings": ["kernel"]}}

    def prepare(self, backend, rng):
        if self.kernel == "broken":
            raise ValueError({ODD_TEXT!r})
        seconds = {{"brief": 0.001, "long": 0.2 if Path("regressed").exists() else 0.02}}[self.kernel]
        return lambda phase: time.sleep(seconds)

    def check(self, outputs):
        return True
"""
SWEEP = "cases: [{kernel: brief}, {kernel: long}, {kernel: broken}]\n"
LEARNING = """
def learn(rate: float = 1.0):
    return {"accuracy": rate / 4}

learn.presentation = {"measure": "once", "headline": {"accuracy": "maximize"}}
"""
SEARCH = "search: {metric: accuracy, trials: 3, space: {rate: [1.0, 2.0, 3.0]}}\n"


@pytest.mark.slow
@pytest.mark.usefixtures("ready_store")
def test_from_the_printed_links_to_the_winner_the_report_and_two_studies_side_by_side(shell, call, page, monkeypatch):
    def look(name):
        if folder := os.environ.get("LUMIBENCH_SCREENSHOTS"):
            page.wait_for_timeout(2500)
            page.screenshot(path=f"{folder}/{name}.png")

    def see(text):
        (found := page.get_by_text(text).locator("visible=true").first).wait_for()
        return found

    def row(name):
        """What the list shows of a case without scrolling. A row's pinned part is apart from the rest."""
        index = page.locator("[role=row]", has=see(name)).first.get_attribute("row-index")
        edge = page.locator(".ag-root").evaluate("list => list.getBoundingClientRect().right")
        cells = page.locator(f"[role=row][row-index='{index}'] [role=gridcell]").all()
        return {c.get_attribute("col-id"): c.inner_text() for c in cells if c.bounding_box()["x"] + 60 < edge}

    shell.write("napping.py", SOURCE)
    shell.write("my_conf/workload/napping.yaml", "_target_: napping.Napping\nkernel: brief\n")
    shell.write("my_conf/sweep/naps.yaml", SWEEP)
    study = (*MINE, "workload=napping", "sweep=naps", "measure=quick")
    call(*study, "-m", "backend=numpy,refusing", "hydra.sweep.dir=before", code=1)
    shell.write("regressed", "")
    call(*study, "plots=false", "hydra.run.dir=after", code=1)
    shell.write("learning.py", LEARNING)
    shell.write("my_conf/sweep/rates.yaml", SEARCH)
    call(*MINE, "workload=learning.learn", "sweep=rates", "plots=false", "hydra.run.dir=tuned")
    port = free_port()
    monkeypatch.setattr(ui_command, "_serve", lambda uri, port, base, links: print(*links(), sep="\n"))
    search_links = dict(re.findall(r"(\w+): +(http\S+)", call("ui", "tuned", "--port", port)))
    page.set_viewport_size({"width": 1280, "height": 900})
    with shell.started("ui", "before", "after", "--port", port) as ui:
        output = "".join(iter(lambda: line if "Ctrl-C" not in (line := ui.stdout.readline()) else "", ""))
        links = dict(reversed(re.findall(r"(\w+): +(http\S+)", output)))  # the first of each name

        page.goto(links["Study"])
        see("before · napping by naps")
        see(f"failed: ValueError: {ODD_TEXT}")
        see("Fastest: napping numpy kernel=brief")
        see("Show more").click()
        table = page.locator("table", has_text="median")
        assert table.locator("td").first.text_content().endswith("\N{EM SPACE}")
        table.scroll_into_view_if_needed()
        look("study")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html", exact=True).first.click()
        page.frame_locator("iframe").get_by_text("Fastest: napping numpy kernel=brief").first.wait_for()
        look("report")
        page.get_by_text("plots", exact=True).first.click()
        page.get_by_text("total_time.png", exact=True).first.click()
        page.wait_for_function("[...document.images].some(image => image.naturalWidth > 800)")
        look("plot")

        page.goto(links["Cases"])
        see("unavailable here")
        milliseconds = 1000 * shell.results("before")["cases"][0]["total"]["median_s"]
        assert float(row("★ before · numpy kernel=brief")["metrics.`time_ms/total`"]) == pytest.approx(milliseconds)
        assert row("⊘ before · refusing kernel=brief")["tags.`status`"] == "skipped"
        assert page.get_by_text("☆").count() == 0  # one process a case tests no tie
        look("cases")

        page.goto(links["List"])
        assert float(row("after · kernel=long")["metrics.`time_ms/total`"]) >= 200
        assert 20 <= float(row("before · numpy kernel=long")["metrics.`time_ms/total`"]) < 200
        look("list")

        page.goto(links["Compare"])
        see("Comparing 4 Runs")
        assert "5 cases without a time" in output
        names = page.locator("tr", has_text="Run Name:").locator("td").all_inner_texts()
        assert names[:2] == ["before · numpy kernel=long", "after · kernel=long"]
        page.locator("svg", has_text="time_ms/total").first.wait_for()
        see("untested")
        look("compare")

        best = f"trial {shell.results('tuned')['search']['best']['number']}"
        page.goto(search_links["Study"])
        see(f"Best of 3 trials: {best}, rate=3.0, with the highest accuracy, 0.75")
        page.goto(search_links["Cases"])
        cells = row(f"★ tuned · {best} · rate=3.0")
        assert (cells["metrics.`accuracy`"], cells["params.`workload.rate`"]) == ("0.75", "3.0")
        assert "★" in "".join(page.locator("[role=row][row-index='0']").all_inner_texts())
        look("trials")
        page.goto(search_links["Compare"])
        page.locator("svg", has_text="accuracy").first.wait_for()
        assert page.locator("tr", has_text="Run Name:").locator("td").first.inner_text().startswith("★ tuned")
    wait_for(lambda: not shell.processes(), 20)
