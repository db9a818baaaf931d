"""What the answer says of cases that only look different, and of single calls."""

from helpers import QUIET
from studies import kernels_by_size, saved, trainings

from runner.analysis.quality import headline_rankings, unbeaten
from runner.analysis.ranking import rank
from runner.report.answer.study import answer


def texts(results):
    return [statement.text for statement in answer(results)]


def with_one_call_each(results):
    for case in results["cases"]:
        seconds = case["total"]["median_s"]
        case["total"] |= {"samples_s": [seconds], "by_process_s": [[seconds]]}
        case["phases"] = {}
    return results


def resolving(results, field, values):
    for case in results["cases"]:
        given = case["params"][f"workload.{field}"]
        case["presentation"] = case["presentation"] | {"resolved": {field: values.get(given, given)}}
    return results


def test_settings_that_resolve_alike_are_named_and_neither_wins(call, tmp_path):
    study = resolving(trainings({"auto": [0.5, 0.6], 0.1: [0.5, 0.6]}, {"auto": 1, 0.1: 2}), "rate", {"auto": 0.1})
    said, *rest = texts(study)
    assert said == "Same work: rate=auto, rate=0.1 each resolve to rate=0.1. Any difference between them is noise."
    assert rest[0].startswith("qgan rate=auto reaches loss 0.550")
    assert not any(word in text for text in rest for word in ("Winner", "Best", "Fastest"))
    assert len(unbeaten(headline_rankings(study)[0])) == 2
    assert said in call("best", saved(tmp_path / "study", study))


def test_twins_still_beat_a_third_setting():
    results = resolving(kernels_by_size({"auto": 1, "tuned": 1.2, "slow": 3}, sizes=1), "kernel", {"auto": "tuned"})
    same, fastest = texts(results)
    assert same.startswith("Same work: kernel=auto, kernel=tuned each resolve to kernel=tuned.")
    assert fastest.startswith("Fastest: qgan kernel=auto")
    assert fastest.endswith("as fast as qgan kernel=slow.")
    assert [entry.standing for entry in rank(results["cases"])[0]] == ["fastest", "tied", "slower"]


def test_one_call_each_names_no_winner_on_time():
    rivals = with_one_call_each(kernels_by_size({"tuned": 1, "slow": 2}, sizes=1, processes=1))
    (text,) = texts(rivals)
    assert text.startswith("Each case was timed only once, which cannot show the fastest: qgan kernel=tuned took")
    assert [entry.standing for entry in rank(rivals["cases"])[0]] == ["untested", "untested"]
    trained = with_one_call_each(trainings({0.1: [1.0], 0.2: [1.0]}, {0.1: 1, 0.2: 2}))
    assert texts(trained)[-1].startswith("Each case was timed only once, which cannot show the fastest; they took")


def test_a_real_workload_says_what_it_resolved_to(call):
    small = ("workload.image_shape=64", "workload.scans=12", "workload.iterations=2", "workload.kernel=reference")
    output = call(*QUIET, "-m", "workload=ptychography", *small, "workload.solver=auto,ep")
    assert "Same work: solver=auto, solver=ep each resolve to solver=ep." in output
    assert "Fastest" not in output
