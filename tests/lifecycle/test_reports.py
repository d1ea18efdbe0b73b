import pytest

from rollcast.lifecycle.reports import MAX_REPORT_BYTES, Report, decode_report, encode_report


@pytest.mark.parametrize("filler", ["x", "\0", "\U0001f600", "\ud800"], ids=ascii)
def test_a_long_report_fits_a_termination_message_and_keeps_both_ends_of_its_error(filler):
    text = f"cause{filler * 100_000}point"
    data = encode_report(Report(incarnation=1, steps=7, error=text, not_reproducible=text, warnings=[text] * 50))
    report = decode_report(data)
    assert len(data) <= MAX_REPORT_BYTES
    assert (report.steps, report.error[:5], report.error[-5:]) == (7, "cause", "point")


@pytest.mark.parametrize(
    "data",
    [None, b"", b"Traceback", b"[" * 4000, b'{"incarnation": 1, "steps": -1}', b'{"incarnation": 1}' + b" " * 5000],
)
def test_anything_else_is_no_report(data):
    assert decode_report(data) is None
