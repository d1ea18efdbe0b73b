import numpy as np

from rollcast.telemetry.plots import Curve, band_of, curve_of


def test_an_evaluation_is_plotted_at_the_step_of_the_policy_that_it_evaluated():
    rows = [{"steps": 10, "meanReturn": 1}, {"steps": 30, "meanReturn": 2, "evalSteps": 10, "evalReturn": 5}]
    assert np.array(curve_of(rows, "evalReturn")).tolist() == [[10], [5]]
    assert np.array(curve_of(rows, "meanReturn")).tolist() == [[10, 30], [1, 2]]


def test_a_band_does_not_extend_a_run_beyond_its_end():
    short, long = Curve(np.array([0.0, 1]), np.array([0.0, 8])), Curve(np.array([0.0, 2]), np.array([2.0, 6]))
    band = band_of([short, long])
    assert np.array(band).tolist() == [[0, 1, 2], [1, 6, 6], [0, 4, 6], [2, 8, 6], [2, 2, 1]]
