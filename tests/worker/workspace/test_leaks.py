import pytest

from shunter import Settings
from shunter_worker.redaction import Redactor
from tests.worker.workspace.repos import sh

TOKEN = "made-up-secret-0123456789"
VARIABLES = {
    "MY_TOKEN": TOKEN,
    "POSTGRES_PASSWORD": "postgres",
    "SHORT_KEY": "abc",
    "DATABASE_URL": "db://me:url-password@db.example.com",
    "SIGNING_KEY": "-----BEGIN PRIVATE KEY-----\nbWFkZS11cC1rZXk\n-----END PRIVATE KEY-----",
}
CASES = {
    "an added line": ("", f"echo {TOKEN} >> a.txt", ["MY_TOKEN in a.txt"]),
    "a binary file": ("", rf"printf '\0{TOKEN}\377' > x; echo fine > w", ["MY_TOKEN in x"]),
    "a link's target": ("", f"ln -s {TOKEN} x", ["MY_TOKEN in x"]),
    "a name": ("", f"mv a.txt {TOKEN}", [f"MY_TOKEN in {TOKEN}"]),
    "a URL's password": ("", "echo url-password > x", ["DATABASE_URL in x"]),
    "a line of a key": ("", "echo bWFkZS11cC1rZXk > x", ["SIGNING_KEY in x"]),
    "base64": ("", f"printf {TOKEN} | base64 > x", ["MY_TOKEN as base64 in x"]),
    "base64 of a login": ("", f"echo me:x{TOKEN} | base64 > x", ["MY_TOKEN as base64 in x"]),
    "wrapped base64": ("", f"echo user:{TOKEN}. | base64 -w 9 | sed 's/^/  /' > x", ["MY_TOKEN as base64 in x"]),
    "base64 that is committed": (f"echo {TOKEN} | base64 > x", f"echo x{TOKEN} | base64 > y", []),
    "wrapped base64 that is committed": (f"echo {TOKEN} | base64 -w 9 > x", "echo more >> x", []),
    "base64 of a committed value": ("echo 'image: postgres' > ci", "echo postgres | base64 > x", []),
    "what every key has": ("", "echo '-----BEGIN PRIVATE KEY-----' > x", []),
    "a short value": ("", "echo abc > x", []),
    "a value that is committed": ("echo 'image: postgres' > ci", "echo 'import postgres_driver' > x", []),
    "a value that is a committed name": (": > postgres.md", "echo postgres > x", []),
    "context and removed lines": (f"echo {TOKEN} | tee x > y", "echo more >> x; rm y", []),
    "a file that is left out": ("echo .env > .gitignore", f"echo {TOKEN} > .env; echo x > x", []),
}


@pytest.mark.parametrize(("before", "edit", "leaks"), CASES.values(), ids=CASES)
def test_a_secret_leaks_if_the_patch_has_it_and_the_base_commit_does_not(check_out, source, before, edit, leaks):
    source.commit(before)
    checkout = check_out()
    sh(checkout.path, edit)
    secrets = Redactor.of(Settings(backends={"codex": {"env": VARIABLES}}), {}).names_by_spelling
    assert checkout.collector.leaks(checkout.changes(), secrets) == leaks
