from rollcast.storage.logs import cap_logs


def test_a_long_log_keeps_its_end_and_its_writer_goes_on(tmp_path):
    with (tmp_path / "actor.log").open("ab", buffering=0) as log:
        log.write(b"0123456789")
        cap_logs(tmp_path, limit=10)
        log.write(b"abcde")
        cap_logs(tmp_path, limit=10)
        log.write(b"next")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "actor.log": "next",
        "actor.log.1": "56789abcde",
    }
