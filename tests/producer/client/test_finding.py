"""Searching and counting jobs, against a real Redis."""

import unicodedata
from contextlib import closing

import pytest

from shunter import InvalidInput
from shunter.client import reading
from shunter.store.worker_side.moves import Moves
from tests.support.nights import Night

PROMPTS = {
    "german": "Die GRÖSSE der Straße prüfen",
    "russian": "Исправь ЙОТУ в отчёте",
    "greek": "ΟΔΟΣ και πλατεία",
    "turkish": "İSTANBUL ve ISPARTA",
    "apart": unicodedata.normalize("NFD", "Update the RÉSUMÉ"),
    "japanese": "請求書の丸めを直す",
    "signs": 'Reach 100% of [a-z]+ in "quotes"\nand C:\\temp',
}
SEARCHES = {
    "german": ["größe", "STRASSE", "  prüfen   die "],
    "russian": ["исправь", "йоту ОТЧЁТЕ"],
    "greek": ["οδος", "ΠΛΑΤΕΊΑ"],
    "turkish": ["istanbul", "\u0131sparta"],
    "apart": ["résumé"],
    "japanese": ["丸め"],
    "signs": ["100%", "[a-z]+", '"quotes"', "c:\\temp"],
}


def test_words_are_found_in_any_letter_case_and_are_never_patterns(night):
    ids = {name: night.client.submit(prompt).id for name, prompt in PROMPTS.items()}
    for name, searches in SEARCHES.items():
        for text in searches:
            assert night.client.ids(text=text) == [ids[name]], text
    for text in (".*", "%a", "größe résumé"):
        assert night.client.ids(text=text) == [], text


def test_one_search_takes_an_id_an_error_a_tag_or_a_repository(night):
    client = night.client
    [failed] = night.ran("crashed", message='Segfault in "libÜber"', tags=["Nightly Run"])
    [other] = night.ran("ok", repo="billing", tags=["nightly run"])

    for text in (failed, failed[:8].upper(), f"{failed}-3", '"libüber"', "crashed", "segfault nightly"):
        assert client.ids(text=text) == [failed], text
    assert client.ids(text="Billing") == client.ids(repo="billing") == [other]
    assert client.ids(tag="NIGHTLY RUN ") == client.ids(text="nightly") == [other, failed]
    assert (client.count(repo="shop").jobs, client.count().jobs, client.count(tag="nightly run").jobs) == (0, 2, 2)


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"text": " "}, "one or more words"),
        ({"text": ""}, "is empty"),
        ({"repo": ""}, "is empty"),
        ({"batch": ""}, "is empty"),
        ({"schedule": "", "state": "waiting"}, "is empty"),
        ({"tag": set()}, "is empty"),
        ({"batch": None}, "is empty"),
        ({"since": "7d"}, "number of seconds"),
        ({"text": "a" * 257}, "at most 256"),
        ({"text": "\ud800"}, "control character"),
        ({"failed_as": "quotta"}, "Unknown failed_as"),
        ({"acknowledged": "no"}, "True or False"),
    ],
)
def test_a_bad_filter_acts_on_nothing(night, filters, cause):
    for action in (night.client.cancel_many, night.client.purge):
        with pytest.raises(InvalidInput, match=cause):
            action(**filters)


def test_a_page_says_that_its_search_was_cut_short_and_a_bulk_action_never_is(night, monkeypatch):
    monkeypatch.setattr(reading, "MOST_SEARCHED", 5)
    client = night.client
    oldest = client.submit("the needle")
    client.submit_many(["hay " * 50_000] * 12)

    page = client.summary_page(text="needle")
    assert (page.jobs, page.cut_short, client.count(text="needle").cut_short) == ((), True, True)
    while page.cut_short:
        page = client.summary_page(text="needle", cursor=page.next_cursor)
    assert [job.id for job in page.jobs] == client.cancellable_ids(text="needle") == [oldest.id]


def test_an_archived_job_is_found_by_the_words_that_are_kept_without_the_archive(fleet, tmp_path):
    with closing(Night(fleet, archive={"url": (tmp_path / "archive").as_uri(), "after_seconds": 0})) as night:
        filler = " ".join(f"word{number}" for number in range(3000))
        [long] = night.ran("crashed", prompt=f"Überweisung {filler} LEDGER", message="Out of memory")
        [repeating] = night.ran("ok", prompt="the same " * 1000 + "middle " + "the same " * 1000)
        (tmp_path / "archive").mkdir()
        moves = Moves(night.store.database, night.store.archive, after_seconds=0, lease_seconds=3600)
        for move in moves.claim(4)[0]:
            moves.carry_out(move)
        (tmp_path / "archive").rename(tmp_path / "away")

        client = night.client
        assert [job.archived for job in client.summaries()] == [True, True]
        assert client.ids(text="überweisung word50 ledger memory") == [long]
        assert client.ids(text="middle") == [repeating]
        assert client.ids(text="upgrade") == []
        count = client.count(text="word1500")
        assert (count.jobs, count.partly_searched) == (0, 2)
        assert night.raw.hstrlen(f"shunter:job:{long}", "prompt") < 1500
