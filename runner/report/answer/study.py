"""The answer of one study: which statements it has, and in which order."""

from collections import Counter

from runner.analysis.quality import headline_rankings, is_about_quality
from runner.analysis.ranking import rank
from runner.analysis.replicates import TIME
from runner.analysis.revisions import histories
from runner.analysis.same_work import without_repeated_work
from runner.report.answer.caveats import failures, same_work, warnings
from runner.report.answer.history import history_statements
from runner.report.answer.quality import quality_statements
from runner.report.answer.search import search_statements
from runner.report.answer.speed import speed_statements
from runner.report.answer.unloaded import not_loaded_text
from runner.report.wording import Statement
from runner.study.schema import Results
from runner.support import units
from runner.support.text import printable


def status_counts(results: Results) -> str:
    """Such as `4 cases: 3 ok, 1 failed`."""
    counts = Counter[str](case["status"] for case in results["cases"])
    counts["not run"] = results["planned"] - len(results["cases"])
    parts = (f"{count:,} {status}" for status, count in counts.items() if count)
    return f"{units.count(results['planned'], 'case')}: {', '.join(parts)}"


def study_findings(results: Results) -> list[Statement]:
    """What got slower, what won, or how the times grow."""
    if "search" in results:
        statements = search_statements(results["search"])
        if results["search"]["metric"] == TIME and any(len(entries) > 1 for entries in rank(results["cases"])):
            statements += speed_statements(results, with_growth=False)
        return statements
    if found := histories(results):
        return history_statements(found)
    rankings = headline_rankings(results)
    if is_about_quality(rankings):
        return quality_statements(rankings, leading=True) + speed_statements(results, with_growth=False)
    return speed_statements(results, with_growth=True) + quality_statements(rankings, leading=False)


def answer(results: Results) -> list[Statement]:
    """A few statements, to be shown whole: failures and warnings, then what got slower, what won or how times grow."""
    statements = failures(results["cases"]) + warnings(results["cases"]) + same_work(results)
    statements += dict.fromkeys(study_findings(without_repeated_work(results)))  # two may share an aside
    if not_loaded := results.get("not_loaded"):
        statements.append(Statement("aside", not_loaded_text(not_loaded)))
    return [Statement(tone, printable(text)) for tone, text in statements]
