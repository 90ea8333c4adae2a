import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter import Settings
from shunter_worker import environment
from shunter_worker.attempt.output_log import OutputLog
from shunter_worker.redaction import Redactor, found_in_base64

SECRET = "made-up-secret-0123456789"


def test_secrets_are_found_in_settings_and_in_what_is_passed_to_agents():
    values = {
        "redis_url": "redis://:redis%2Dpassword@host",
        "api_token": "operator-token",
        "backends": {
            "codex": {"env": {"MY_TOKEN": "literal-token", "CODEX_HOME": "/srv/codex"}, "pass_env": ["A_KEY"]}
        },
        "repos": {"r": {"url": "https://me:git-password@host/r.git"}},
    }
    redactor = Redactor.of(Settings(**values), {"A_KEY": "inherited-key"})
    text = "redis-password operator-token literal-token inherited-key git-password /srv/codex"
    assert redactor.mask_known(text) == "[redacted] " * 5 + "/srv/codex"


def test_what_only_looks_like_a_secret_is_masked_in_logs_but_not_in_answers():
    text = f"sk-{'a' * 30} https://me:pw@host Authorization: Bearer {'b' * 20}"
    assert Redactor([]).mask_known(text) == text
    assert Redactor([]).mask_all(text) == "[redacted] https://me:[redacted]@host Authorization: Bearer [redacted]"


def test_a_secret_cut_short_by_a_preview_is_masked():
    assert Redactor([SECRET]).mask_all(f"it said {SECRET[:15]}…") == "it said [redacted]…"


def test_an_agent_inherits_only_the_base_and_never_the_redis_url():
    source = {"PATH": "p", "LC_ALL": "C", "OTHER": "o", "WANTED": "w", "SHUNTER_REDIS_URL": "u"}
    assert environment.inherited(source, ["WANTED", "SHUNTER_REDIS_URL"]) == {"PATH": "p", "LC_ALL": "C", "WANTED": "w"}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(padding=st.sampled_from([0, 65_520, 65_560, 70_000]), size=st.integers(1, 40), newline=st.booleans())
def test_a_secret_is_masked_wherever_the_output_is_cut(padding, size, newline):
    transcript, shipped = OutputLog(Redactor([SECRET]), 1 << 20), []
    transcript.feed("stdout", b"x" * padding)
    data = f"é {SECRET} é {SECRET}".encode() + b"\n" * newline
    for start in range(0, len(data), size):
        transcript.feed("stdout", data[start : start + size])
        shipped += (pieces := transcript.unsent())
        transcript.mark_sent(len(pieces))
    text = "".join(piece.text for piece in shipped + transcript.close())
    assert text == "x" * padding + "é [redacted] é [redacted]" + "\n" * newline


def test_a_flood_keeps_its_head_and_tail_and_says_how_much_is_missing():
    transcript = OutputLog(Redactor([]), 1000)
    for number in range(10_000):
        transcript.feed("stdout", b"%04d\n" % number)
    pieces = transcript.close()
    text = "".join(piece.text for piece in pieces)
    assert (text[:5], text[-5:]) == ("0000\n", "9999\n")
    assert len(text) < 1100
    assert pieces[-1].offset + len(pieces[-1].text) == 50_000


def test_a_value_that_may_be_a_secret_is_masked_in_messages_but_not_in_answers():
    env = {"API_KEYS": "first-second", "MAX_TOKENS": "100000000"}
    redactor = Redactor.of(Settings(backends={"a": {"type": "command", "command": ["true"], "env": env}}), {})
    text = "first-second 100000000"
    assert (redactor.mask_all(text), redactor.mask_known(text)) == ("[redacted] 100000000", text)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("secret", ["made-up???>>>", "made-up???>>>é", "made-up???>>>1"])
def test_a_secret_is_found_in_base64_wherever_it_starts_and_one_that_only_looks_alike_is_not(encode, secret):
    others = [f"mA{secret[2:]}", f"{secret[:-2]}z{secret[-1]}"]  # the outer bytes share letters with their neighbours
    for before in (b"", b"\xff", b"\xff\xff"):
        assert found_in_base64(encode(before + secret.encode() + b"\xff"), [secret, *others]) == [secret]


@pytest.mark.parametrize("joint", [b"\r\n  ", b'" +\n  "', b"', '", b" \\\n", b"\n# "])
def test_a_secret_is_found_in_base64_that_is_split_into_pieces(joint):
    encoded = base64.b64encode(b"user:made-up-password")
    assert found_in_base64(encoded[:15] + joint + encoded[15:], ["made-up-password"]) == ["made-up-password"]
