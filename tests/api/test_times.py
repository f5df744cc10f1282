import pytest

from schedpolicy.api.times import format_duration, format_timestamp, parse_duration, parse_timestamp


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("90s", 90), (" 5m ", 300), ("1h30m", 5400), ("1.5h", 5400), (".5s", 0.5), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-5m", "1d", "5 m", "m", "5m and more", "9" * 400 + "h"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (59.6, "1m"), (5400, "1h30m"), (90_001, "25h1s")])
def test_durations_in_words(seconds, text):
    assert format_duration(seconds) == text


def test_timestamps():
    assert parse_timestamp("2027-01-15T09:00:00+01:00") == 1_800_000_000
    assert format_timestamp(1_800_000_000.75) == "2027-01-15T08:00:00Z"
    assert format_timestamp(1_800_000_000, micro=True) == "2027-01-15T08:00:00.000000Z"


@pytest.mark.parametrize("seconds", [253_402_300_800, 1e12, 2**63, float("inf")])
def test_a_time_past_the_calendar_is_written_as_its_end(seconds):
    assert format_timestamp(seconds) == "9999-12-31T23:59:59Z"
