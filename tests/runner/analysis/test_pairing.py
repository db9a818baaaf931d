"""The ratios' intervals on simulated machines: with drift, bursts, and an offset for each process."""

import numpy as np
import pytest

from runner.analysis.pairing import LOOKS, Pairing
from runner.analysis.phases import parts_of_the_median
from runner.analysis.ranking import rank
from runner.analysis.revisions import decided
from runner.analysis.verdicts import time_verdict
from runner.execution.cases import LEAST_SETS
from runner.study.settings import MEASURE

ROUNDS = 8


def simulate(rng, factors, sets, offset=0.03):
    """Samples by case, set and round. The machine's speed wanders by tens of percent, and has bursts of load."""
    shape = (sets, ROUNDS, len(factors))
    drift = np.cumsum(rng.normal(0, 0.01, shape).ravel()).reshape(shape) + rng.normal(0, 0.3, (sets, 1, 1))
    in_random_order = rng.permuted(drift, axis=2)
    bursts = (rng.random(shape) < 0.1) * rng.exponential(1, shape)
    offsets = offset * rng.standard_t(6, (sets, 1, len(factors)))
    return np.moveaxis(factors * np.exp(in_random_order + bursts + offsets + rng.normal(0, 0.02, shape)), 2, 0)


def record(name, samples, group="", in_turns=True, threshold=None, **more):
    processes = [
        {"set": f"{group}{n}", "in_turns": in_turns, "setup_s": 0, "first_call_s": 0} for n in range(len(samples))
    ]
    return {
        **{"id": name, "attempt": name, "name": name, "status": "ok", "verified": True},
        **{"params": {"workload": "w"}, "inputs": {}, "presentation": {}, "phases": {}},
        "measure": MEASURE | {"processes": None, "threshold": threshold},
        "processes": processes,
        "total": {"median_s": np.median(samples), "by_process_s": samples.tolist()},
        **more,
    }


def coverage(ratios, truth):
    return np.mean([ratio.low <= truth <= ratio.high for ratio in ratios])


@pytest.mark.parametrize("sets", [3, 20])
def test_paired_intervals_cover_95_percent_and_are_far_sharper(sets):
    rng, paired, unpaired = np.random.default_rng(sets), [], []
    for _ in range(600):
        a, b = simulate(rng, [1, 2], sets)
        paired.append(Pairing([]).ratio(record("a", a), record("b", b)).ratio)
        unpaired.append(Pairing([]).ratio(record("a", a), record("b", b, "other")).ratio)
    assert 0.93 <= coverage(paired, 2) <= 0.975
    assert (
        np.median([np.log(p.high / p.low) / np.log(u.high / u.low) for p, u in zip(paired, unpaired, strict=True)])
        < 0.4
    )


def test_ratios_through_a_guest_cover_95_percent():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(400):
        (base, first), (guest, second) = simulate(rng, [1, 2], 6), simulate(rng, [1, 3], 6)
        visits = {
            "attempt": "base",
            "by_set": {f"later{n}": {"total": list(s), "phases": {}} for n, s in enumerate(guest)},
        }
        records = [record("base", base), record("first", first), record("second", second, "later", guest=visits)]
        ratio, in_turns = Pairing(records).ratio(*records[1:])
        assert in_turns
        ratios.append(ratio)
    assert 0.93 <= coverage(ratios, 1.5) <= 0.985
    assert np.median([ratio.high / ratio.low for ratio in ratios]) < 1.25


def gate(rng, factor, most_sets):
    """The final ratio of a gate with a threshold of 2%, and the sets that it took."""
    a, b = simulate(rng, [1, factor], most_sets)
    for sets in [*(look for look in LOOKS if LEAST_SETS <= look < most_sets), most_sets]:
        pair = [record("a", a[:sets], threshold=0.02, revision={}), record("b", b[:sets], threshold=0.02)]
        if decided(pair, "left", comparisons=1):
            break
    return Pairing([]).ratio(*pair).ratio, sets


@pytest.mark.parametrize(("factor", "verdict"), [(1, None), (1.05, "slower")])
@pytest.mark.slow
def test_early_stopping_keeps_the_coverage_and_has_the_power(factor, verdict):
    rng = np.random.default_rng(0)
    ratios, sets = zip(*(gate(rng, factor, most_sets=50) for _ in range(1500)), strict=True)
    verdicts = [time_verdict(ratio, 0.02) for ratio in ratios]
    assert coverage(ratios, factor) >= 0.95
    if verdict:
        assert np.mean([found == verdict for found in verdicts]) >= 0.97
        assert np.median(sets) <= 27
    else:
        assert np.mean([found in ("slower", "faster") for found in verdicts]) <= 0.04


def test_the_ranking_rests_on_the_pairs():
    samples = simulate(np.random.default_rng(0), [1.1, 1, 1], 20)
    (ranking,) = rank([record(name, own) for name, own in zip("abc", samples, strict=True)])
    assert (ranking[2].record["id"], ranking[1].tied, ranking[2].tied) == ("a", True, False)
    assert ranking[2].to_best.value == pytest.approx(1.1, abs=0.04)


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([(250, 85), (253, 89), (14, 9000)], (253, 89)),
        ([(1, 1), (10, 20), (20, 12), (5, 900)], (15, 16)),
        ([(3, 4)], (3, 4)),
    ],
)
def test_the_phases_are_those_of_the_median_call(calls, expected):
    forward, backward = np.transpose(calls)
    record = {"phases": {"f": {"samples_s": forward}, "b": {"samples_s": backward}}}
    record["total"] = {"samples_s": forward + backward}
    assert tuple(parts_of_the_median(record).values()) == expected


def test_the_phases_add_up_though_their_medians_do_not():
    phases = np.tile([[0.2, 0.9], [0.8, 0.3], [0.2, 0.3]], (10, 1))
    timings = [{"median_s": np.median(times), "samples_s": times.tolist()} for times in (*phases.T, phases.sum(axis=1))]
    parts = parts_of_the_median({"phases": dict(zip("fb", timings, strict=False)), "total": timings[2]})
    assert timings[0]["median_s"] + timings[1]["median_s"] == pytest.approx(0.5)
    assert sum(parts.values()) == pytest.approx(timings[2]["median_s"]) == pytest.approx(1.1)
