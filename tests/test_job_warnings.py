from rollcast import job_warnings


def test_a_warning_is_given_once_in_each_run():
    for _ in range(2):
        given = []
        with job_warnings.reported_to(given.append):
            for text in ("first", "second", "first"):
                job_warnings.warn(text)
        assert given == ["first", "second"]


def test_warnings_are_bounded():
    given = []
    with job_warnings.reported_to(given.append):
        for number in range(1000):
            job_warnings.warn(str(number))
    assert len(given) == job_warnings.MAX_WARNINGS


def test_a_warning_outside_a_run_is_logged_as_it_is(caplog):
    job_warnings.warn("100% of the rewards were %s")
    assert caplog.messages == ["100% of the rewards were %s"]
