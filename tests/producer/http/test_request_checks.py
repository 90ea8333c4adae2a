"""What is decided before Redis is asked anything, so the application runs in this process and has no Redis."""

import asyncio

import httpx
import pytest
import structlog

from shunter import AsyncClient, Settings
from shunter.errors import InvalidSettings
from shunter.http.app import create_app
from shunter.http.auth import Caller, Tokens
from tests.support.api import problem


def application(folder, **settings):
    return create_app(AsyncClient(settings=Settings(redis_url=f"unix://{folder}/absent.sock", **settings)))


@pytest.fixture(scope="module")
def open_app(tmp_path_factory):
    return application(tmp_path_factory.mktemp("guard"))


def ask(app, method, path, **options):
    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost:8080") as client:
            return await client.request(method, path, **options)

    return asyncio.run(call())


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8080", "127.0.0.1:8080", "[::1]:8080", "[::1]"])
def test_without_a_token_it_answers_as_localhost(open_app, host):
    assert ask(open_app, "GET", "/livez", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["other.example:8080", "localhost.other.example", "127.0.0.1.other.example", ""])
@pytest.mark.parametrize("path", ["/v1/jobs", "/"])
def test_without_a_token_it_answers_under_no_other_name(open_app, host, path):
    assert problem(ask(open_app, "GET", path, headers={"Host": host}), 403)["code"] == "host_not_allowed"


def test_with_a_token_it_answers_under_any_name(tmp_path):
    app = application(tmp_path, api_token="made-up")
    assert ask(app, "GET", "/livez", headers={"Host": "shunter.example"}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({}, False),
        ({"Origin": "http://localhost:8080"}, False),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, False),
        ({"Origin": "http://other.example"}, True),
        ({"Origin": "http://localhost:3000"}, True),
        ({"Origin": "null"}, True),
        ({"Sec-Fetch-Site": "same-site"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, True),
    ],
)
def test_a_page_from_another_site_cannot_post(open_app, headers, refused):
    response = ask(open_app, "POST", "/v1/backends/codex/pause", headers=headers)
    assert response.json()["code"] == ("cross_site" if refused else "store_unavailable")


def test_a_crash_is_a_problem_and_its_text_stays_out_of_the_log(tmp_path):
    app = application(tmp_path)

    @app.get("/crash")
    async def crash(text: str):
        raise RuntimeError(text)

    with structlog.testing.capture_logs() as logged:
        assert problem(ask(app, "GET", "/crash?text=merger"), 500)["code"] == "internal_error"
    assert logged[0]["error"] == "RuntimeError"
    assert "merger" not in str(logged)


def test_a_crash_in_a_task_group_such_as_an_event_streams_is_logged_as_itself(tmp_path):
    app = application(tmp_path)

    async def broken_task():
        raise RuntimeError

    @app.get("/crash")
    async def crash():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(broken_task())

    with structlog.testing.capture_logs() as logged:
        problem(ask(app, "GET", "/crash"), 500)
    assert logged[0]["error"] == "RuntimeError"
    assert "broken_task" in logged[0]["exception"]


def test_tokens_have_names_and_roles():
    tokens = Tokens(Settings(api_token="first\n", tokens={"billing": {"token": "second"}}))
    assert tokens.identify("first") == Caller("default", "operator")
    assert tokens.identify("second") == Caller("billing", "producer")
    assert [tokens.identify(secret) for secret in ("", "secon", "é\ud800")] == [None] * 3
    assert (tokens.secret_of("billing"), tokens.secret_of("nobody")) == ("second", None)
    assert tokens.required
    assert not Tokens(Settings()).required


@pytest.mark.parametrize("tokens", [{"twin": {"token": "one"}}, {"default": {"token": "two"}}, {"x": {"token": " "}}])
def test_tokens_that_could_not_be_told_apart_or_sent_are_refused(tokens):
    with pytest.raises(InvalidSettings):
        Tokens(Settings(api_token="one", tokens=tokens))
