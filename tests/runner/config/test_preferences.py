from helpers import MINE, column


def test_a_workload_picks_its_measure_and_the_first_backend_that_runs_it(plan):
    (case,) = plan("workload=choosy", "measure.timeout=5", "workload.arguments.size=3").cases
    assert (case["measure"]["warmups"], case["measure"]["samples"], case["measure"]["timeout"]) == (0, 1, 5)
    assert case["overrides"] == ["workload=choosy", "backend=fftw", "workload.arguments.size=3"]
    assert case["workload"]["arguments"] == {"size": 3}
    assert not case["skip"]


def test_the_users_choice_wins_even_if_it_is_the_usual_one(plan, shell):
    shell.write("my_conf/sweep/usual.yaml", "fixed:\n  backend: numpy\n")
    (case,) = plan("workload=choosy", "sweep=usual", "measure=default").cases
    assert (case["params"]["backend"], case["skip"], case["measure"]["samples"]) == ("numpy", "it needs FFTW", None)


def test_each_workload_of_a_multirun_keeps_its_own(plan):
    made = plan("workload=choosy,vector_sum", multirun=True)
    assert column(made, "backend") == ["fftw", "numpy"]
    assert [case["measure"]["samples"] for case in made.cases] == [1, None]


def test_the_printed_config_is_the_one_that_would_run(call):
    assert "samples: 1\n" in call(*MINE, "workload=bowl", "--cfg", "job")


def test_hydras_sweepers_point_to_search(refused, shell):
    shell.write("my_conf/sweep/tuned.yaml", "# @package _global_\ndefaults:\n  - override /hydra/sweeper: optuna\n")
    for words in (["-m", "hydra/sweeper=optuna"], ["hydra.sweeper.n_trials=5"], [*MINE, "sweep=tuned"]):
        assert "'search:'" in refused(*words)
