import numpy as np

from rollcast.telemetry.plots import Curve, band_of, comparison_picture, curve_of


def test_an_evaluation_is_plotted_at_the_step_of_the_policy_that_it_evaluated():
    rows = [{"steps": 10, "meanReturn": 1}, {"steps": 30, "meanReturn": 2, "evalSteps": 10, "evalReturn": 5}]
    assert np.array(curve_of(rows, "evalReturn")).tolist() == [[10], [5]]
    assert np.array(curve_of(rows, "meanReturn")).tolist() == [[10, 30], [1, 2]]


def test_a_band_does_not_extend_a_run_beyond_its_end():
    short, long = Curve(np.array([0.0, 1]), np.array([0.0, 8])), Curve(np.array([0.0, 2]), np.array([2.0, 6]))
    band = band_of([short, long])
    assert np.array(band).tolist() == [[0, 1, 2], [1, 6, 6], [0, 4, 6], [2, 8, 6], [2, 2, 1]]


def test_every_evaluation_is_plotted_even_if_no_row_names_it():
    evaluations = [{"steps": 10, "meanReturn": 0}, {"steps": 20, "meanReturn": 7}]
    rows = [{"steps": 30, "evalSteps": 20, "evalReturn": 7}]
    assert np.array(curve_of(rows, "evalReturn", "steps", evaluations)).tolist() == [[10, 20], [0, 7]]


def test_the_legend_says_where_only_some_runs_have_data():
    short, long = Curve(np.arange(2.0), np.ones(2)), Curve(np.arange(5.0), np.ones(5))
    picture = comparison_picture({"ppo": [short, long, long]}, "title", "meanReturn", "steps", "svg").decode()
    assert "ppo (mean and range of 3 runs)" in picture and "ppo (only 2 of 3 runs)" in picture
