import pytest

from shunter.text import decode, rough_span, span


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_text_reads_the_same_in_every_encoding(encoding, mark):
    assert decode(f"{mark}# Café 日本\r\n".encode(encoding), "the file") == "# Café 日本\n"


@pytest.mark.parametrize(
    ("seconds", "exact", "rough"),
    [(-1, "0s", "0.0s"), (0.3, "0.3s", "0.3s"), (61, "1m 1s", "61s"), (3630, "1h", "60m"), (180_000, "2d 2h", "2d")],
)
def test_a_duration_is_shown_in_fitting_units(seconds, exact, rough):
    assert (span(seconds), rough_span(seconds)) == (exact, rough)
