from xml.dom.minidom import parse

from studies import saved

from benchmarks.simulated import simulated_study

HOSTILE = "pasted \x1b[31mFAILED\x00 $a$ @name"
SHOWN = r"pasted \x1b[31mFAILED\x00 $a$ @name"


def history():
    rows = [{"revision": name, "workload.label": HOSTILE} for name in "abc"]
    results = simulated_study(rows, lambda row: 1 if row["revision"] == "a" else 2, "revision")
    for case in results["cases"]:
        case["revision"] = {"repository": "/", "commit": "0" * 40, "subject": HOSTILE}
        case["name"] += f" {HOSTILE}"
        case.update(notes=[HOSTILE], phases={}, pictures=[], setup_s=0)
    return results | {"title": HOSTILE}


def test_a_commits_subject_stays_text_in_the_terminal_the_plots_and_the_page(call, tmp_path):
    study = saved(tmp_path / "study", history())
    output = call("report", study)
    page = (study / "report.html").read_text()
    drawings = {path.stem: parse(str(path)).toxml() for path in study.glob("plots/*.svg")}
    assert all(SHOWN in text for text in (output, page, drawings["history"]))
    output += call("best", study) + call("compare", study, study) + call("best", HOSTILE.replace("\x00", ""), code=2)
    markdown = call("compare", study, study, "--markdown")
    assert r"\$a\$ @&#8203;name" in markdown
    assert not {"\x1b", "\x00"} & set(output + page + markdown)
