"""How long a large study's report takes to build, and to open in Chromium. Its records are simulated."""

import math
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from common import print_table
from playwright.sync_api import Browser, sync_playwright
from simulated import simulated_study

from runner.report.images.files import draw_study
from runner.report.page.render import write_page
from runner.study.schema import Params, Results
from runner.support import units

KERNELS = ("reference", "tuned")
BATCHES = (1, 2, 4, 8, 16)
_NEXT_FRAME = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_UNFOLD = "() => document.querySelectorAll('.section').forEach(section => section.open = true)"


def study(cases: int) -> Results:
    rows: list[Params] = [
        {"workload.depth": depth, "workload.batch": batch, "workload.kernel": kernel}
        for depth in range(1, cases // len(KERNELS) // len(BATCHES) + 1)
        for batch in BATCHES
        for kernel in KERNELS
    ]

    def seconds(row: Params) -> float:
        work = math.prod(value for value in row.values() if isinstance(value, int))
        return work * (1e-4 if row["workload.kernel"] == "tuned" else 9e-4)

    return simulated_study(rows, seconds, "workload.depth")


def opening(browser: Browser, path: Path) -> tuple[float, float]:
    """The seconds until the page is painted, and those that it then takes to unfold every section."""
    with browser.new_page() as page:
        began = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate(_NEXT_FRAME)
        opened = time.perf_counter()
        page.evaluate(_UNFOLD)
        page.evaluate(_NEXT_FRAME)
        return opened - began, time.perf_counter() - opened


def measure(browser: Browser, cases: int, folder: Path) -> list[str]:
    results, path = study(cases), folder / "report.html"
    began = time.perf_counter()
    gallery = draw_study(results, folder)
    drawn = time.perf_counter()
    write_page(path, results, gallery)
    written = time.perf_counter()
    in_browser = map(median, zip(*(opening(browser, path) for _ in range(3)), strict=True))
    times = map(units.duration, (drawn - began, written - drawn, *in_browser))
    return [f"{cases:,}", *times, units.size(path.stat().st_size)]


def main() -> None:
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        measure(browser, 10, Path(folder))  # loads the libraries and the fonts
        rows = [measure(browser, cases, Path(folder)) for cases in (500, 1000, 2000)]
    print_table(["cases", "plots", "page", "opening", "unfolding all", "size"], rows)


if __name__ == "__main__":
    main()
