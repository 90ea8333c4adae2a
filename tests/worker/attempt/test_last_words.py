"""What an error quotes of a failed command's output."""

import pytest

from shunter_worker.attempt.last_words import last_words

NPM = """npm error code E404
npm error 404 Not Found - left-pad
npm notice
npm notice New minor version of npm available! 11.0.0 -> 11.1.0
npm error A complete log of this run can be found in: /home/agent/.npm/_logs/debug-0.log
"""
PIP = """ERROR: No matching distribution found for six

[notice] A new release of pip is available: 23.2.1 -> 25.0
[notice] To update, run: pip install --upgrade pip
"""


@pytest.mark.parametrize(
    ("output", "quoted"),
    [
        ("", ""),
        ("1 failed\n\n  2 passed\n", "1 failed 2 passed"),
        (NPM, "code E404 404 Not Found - left-pad"),
        (PIP, "ERROR: No matching distribution found for six"),
        ("x" * 300 + " FAILED test_a", "…FAILED test_a"),
        ("x" * 300 + "!", "…" + "x" * 198 + "!"),
    ],
)
def test_the_quote_ends_with_the_cause_and_starts_with_a_whole_word(output, quoted):
    assert last_words(output) == quoted
