from itertools import product

from stream_app import dates


def test_a_day_reads_as_it_does_by_each_pattern():
    parts = ["0", "2", "02", "29", "2023", "2024", "feb", "MARCH", "Sept"]
    marks = [("/", "/"), ("-", "-"), (".", "."), (" ", " "), (" ", ", "), ("  ", " "), ("/", "-")]
    texts = [f"{a}{m}{b}{n}{c}" for a, b, c in product(parts, repeat=3) for m, n in marks]
    found = {text: dates.days(text) for text in texts}
    for spelling in dates.DAYS:
        by_pattern = {text: dates.read_day(text, spelling) for text in texts}
        assert any(by_pattern.values())
        assert {text: days.get(spelling) for text, days in found.items()} == by_pattern
