"""A study's results, as Python sees them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from runner.analysis.pairing import with_relative
from runner.report.answer.study import answer, status_counts
from runner.report.files import tabulate
from runner.study.curves import steps_of
from runner.study.folder import folder_of, load_results
from runner.study.schema import Results

if TYPE_CHECKING:
    import pandas


class Study:
    """What `runner.run` and `runner.load` return. In Jupyter it displays its answer, its table and its main plot.

    `folder` holds the study's files, and `results` is the content of its results.json.

        study = runner.run("workload=qgan", "sweep=heads")
        study.to_frame().plot(x="workload.heads", y="total.median_s")
    """

    def __init__(self, folder: Path, results: Results) -> None:
        self.folder = folder
        self.results = results

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each case, with the columns of results.csv."""
        import pandas

        columns, rows = tabulate(self.results)
        filled = [{key: value for key, value in row.items() if value is not None} for row in rows]  # the rest is NaN
        return pandas.DataFrame(filled, columns=columns)

    def curves(self) -> "pandas.DataFrame":
        """A row for each point of each curve: the case's `id` and `name`, then `curve`, `step` and `value`."""
        import pandas

        rows = []
        for case in self.results["cases"]:
            for name, values in case.get("curves", {}).items():
                points = zip(steps_of(case, name), values, strict=True)
                rows += [(case["id"], case["name"], name, *point) for point in points]
        return pandas.DataFrame(rows, columns=["id", "name", "curve", "step", "value"])

    def __repr__(self) -> str:
        heading = f"<Study '{self.results['title']}' in {self.folder}; {status_counts(self.results)}>"
        return "\n".join([heading, *(statement.text for statement in answer(self.results))])

    def _repr_html_(self) -> str:
        from runner.report.page.excerpt import excerpt

        return excerpt(self.results, self.folder)


def load(folder: str | os.PathLike[str]) -> Study:
    """Open a study by its folder or its results.json. One that is still running or was stopped has its cases so far."""
    path = Path(folder).expanduser().resolve()
    return Study(folder_of(path), with_relative(load_results(path)))
