import csv

from conceptdet.evaluation.comparison import compare_runs

TRUTH = {"a": ["x"], "b": ["y"], "c": []}
RUNS = {"=half": {"a": ["x", "p", "q"], "b": ["y", "p", "q"]}, "whole": TRUTH}


def test_the_table_ranks_the_runs_and_gives_each_its_distance_from_the_best():
    assert compare_runs(TRUTH, RUNS, {"whole": 12.34}).table().splitlines() == [
        "Run        F1  Precision  Recall  Seconds  From the best        95% interval",
        "whole  1.0000     1.0000  1.0000     12.3",
        "=half  0.5000     0.3333  1.0000                 -0.5000  -0.5000 to -0.5000",
    ]


def test_in_the_results_names_stay_text_and_numbers_stay_numbers():
    text = compare_runs(TRUTH, RUNS, {"=half": 2.0}).results_csv()
    rows = [(r["run"], r["difference"], r["seconds"]) for r in csv.DictReader(text.splitlines())]
    assert rows == [("whole", "0.0", ""), ("'=half", "-0.5", "2.0")]


def test_a_run_that_ties_is_not_behind():
    rows = compare_runs(TRUTH, RUNS | {"twin": TRUTH}).rows
    behind = [(row.name, row.is_clearly_behind) for row in rows]
    assert behind == [("whole", False), ("twin", False), ("=half", True)]
