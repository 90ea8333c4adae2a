import pytest

from shunter_worker.workspace.sources import join_url


@pytest.mark.parametrize(
    ("base", "relative", "joined"),
    [
        ("https://example.com/acme/app.git", "../lib.git", "https://example.com/acme/lib.git"),
        ("https://example.com/acme/app/", "./lib", "https://example.com/acme/app/lib"),
        (
            "https://ann:pw@example.com/app",
            "../../../other.example.com/x",
            "https://ann:pw@example.com/other.example.com/x",
        ),
        ("git@example.com:acme/app.git", "../../tools/lib.git", "git@example.com:tools/lib.git"),
        ("file:///srv/app", "../lib", "file:///srv/lib"),
        ("/srv/app", "../lib", "/srv/lib"),
    ],
)
def test_a_relative_url_is_seen_from_its_parent_and_stays_on_its_host(base, relative, joined):
    assert join_url(base, relative) == joined
