"""One conformance suite for every forge: a real Gitea, and stand-ins for GitHub and GitLab."""

import json
import secrets
from contextlib import contextmanager

import pytest

from shunter.settings.forge import ForgeSettings
from shunter_worker.publishing import forges
from shunter_worker.publishing.errors import PublishFailed, TryLater
from shunter_worker.publishing.forges.api import error_for
from tests.support import forges as stand_ins
from tests.support.api_descriptions import Description, exchanges_with
from tests.support.forges import Answer, Proxy, json_answer
from tests.support.gitea import gitea
from tests.support.tools import github_api_description


class RealGitea:
    type = "gitea"
    api_path = "/api/v1"

    def __init__(self, project):
        self._project = project
        self.url = project.server.url
        self.token = project.server.token
        self.name = project.name

    def add_branch(self, name):
        file = {"content": "eAo=", "branch": "main", "new_branch": name}
        self._project.call("POST", f"/contents/{secrets.token_hex(4)}", **file)

    def words_of(self, number):
        pull = self._project.call("GET", f"/pulls/{number}")
        return pull["title"], pull["body"]

    def end(self, number, state):
        {"closed": self._project.close, "merged": self._project.merge}[state](number)


class StoodIn:
    token = stand_ins.TOKEN
    name = stand_ins.PROJECT

    def __init__(self, server):
        self._server = server
        self.type = server.type
        self.api_path = server.api_path
        self.url = server.url

    def add_branch(self, name):
        self._server.branches.add(name)

    def words_of(self, number):
        pull = self._server.pulls[number - 1]
        return pull.title, pull.body

    def end(self, number, state):
        self._server.pulls[number - 1].state = state


@pytest.fixture(scope="module", params=["gitea", "github", "gitlab"])
def service(request, tmp_path_factory):
    if request.param == "gitea":
        with gitea() as server:
            yield RealGitea(server.project(tmp_path_factory.mktemp("clone"), {"a.txt": "a\n"}))
    else:
        with {"github": stand_ins.GitHub, "gitlab": stand_ins.GitLab}[request.param]() as server:
            yield StoodIn(server)


@pytest.fixture
def proxy(service):
    with Proxy(service.url) as proxy:
        yield proxy


@pytest.fixture
def connect(service, proxy, monkeypatch):
    @contextmanager
    def connect(token=service.token, project=service.name):
        monkeypatch.setenv("FORGE_TOKEN", token)
        api_url = proxy.url + service.api_path
        settings = ForgeSettings(type=service.type, api_url=api_url, project=project, token_env="FORGE_TOKEN")
        with forges.connect(settings) as forge:
            yield forge

    return connect


@pytest.fixture
def forge(connect):
    with connect() as forge:
        yield forge


@pytest.fixture
def branch(service):
    name = f"shunter/{secrets.token_hex(4)}"
    service.add_branch(name)
    return name


def test_a_pull_request_is_opened_once_with_its_words_and_found_by_its_branches(service, forge, branch):
    base = f"release/{secrets.token_hex(4)}"
    service.add_branch(base)
    assert forge.find(branch, base) is None

    opened = forge.open(branch, base, "Straße → 道", "One\n\n`two`")

    assert (opened.state, service.words_of(opened.number)) == ("open", ("Straße → 道", "One\n\n`two`"))
    assert opened.url.endswith(f"/{opened.number}")
    assert "/api/" not in opened.url
    assert forge.open(branch, base, "again", "again") == forge.find(branch, base) == forge.read(opened.number) == opened
    assert forge.find(branch, "main") is None
    assert forge.find(base, "main") is None


def test_its_words_are_read_and_replaced(service, forge, branch):
    number = forge.open(branch, "main", "title", "").number
    assert forge.read(number).body == ""

    forge.reword(number, "Straße", "One\n\n<!-- two -->")

    found = forge.read(number)
    assert service.words_of(number) == (found.title, found.body) == ("Straße", "One\n\n<!-- two -->")


@pytest.mark.parametrize("state", ["closed", "merged"])
def test_one_that_is_no_longer_open_is_still_found(service, forge, branch, state):
    number = forge.open(branch, "main", "title", "body").number
    service.end(number, state)

    found = forge.find(branch, "main")

    assert (found.number, found.state, forge.read(number).state) == (number, state, state)


def test_one_whose_answer_was_lost_is_found(forge, proxy, branch):
    def hang_up(request, forward):
        forward()

    proxy.interfere = hang_up
    with pytest.raises(TryLater, match="did not answer"):
        forge.open(branch, "main", "title", "body")
    proxy.interfere = None

    assert forge.find(branch, "main").state == "open"


def test_what_waiting_cannot_mend_fails_for_good(connect, forge):
    with pytest.raises(PublishFailed):
        forge.open("absent", "main", "title", "body")
    with pytest.raises(PublishFailed, match="404"):
        forge.read(9999)
    with connect(token="a-wrong-token") as stranger, pytest.raises(PublishFailed, match="401"):
        stranger.find("work", "main")
    with connect(project="acme/absent") as lost, pytest.raises(PublishFailed, match="404"):
        lost.find("work", "main")


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (Answer(502, b"<html>"), 0),
        (Answer(200, b"<html>Back soon"), 0),
        (json_answer(429, {}, {"retry-after": "17"}), 17),
    ],
)
def test_an_outage_or_a_limit_is_waited_out(forge, proxy, answer, seconds):
    proxy.interfere = lambda *_: answer

    with pytest.raises(TryLater) as raised:
        forge.find("work", "main")

    assert raised.value.wait_seconds == seconds


def test_a_redirect_is_not_followed_with_the_token(service, forge, proxy):
    with Proxy(service.url) as elsewhere:
        proxy.interfere = lambda request, _: Answer(301, headers={"location": elsewhere.url + request.target})
        with pytest.raises(PublishFailed, match="redirect"):
            forge.find("work", "main")

    assert elsewhere.exchanges == []


DATE = {"date": "Thu, 01 Jan 2026 00:00:00 GMT"}  # 1767225600


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (403, {**DATE, "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1767225900"}, "", 300),
        (429, {**DATE, "ratelimit-remaining": "0", "ratelimit-reset": "1767225640"}, "", 40),
        (503, {**DATE, "retry-after": "Thu, 01 Jan 2026 00:02:00 GMT"}, "", 120),
        (403, {"retry-after": "5"}, "", 5),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {"retry-after": "soon"}, "", 0),
        (429, {**DATE, "ratelimit-remaining": "0", "ratelimit-reset": "5"}, "", 0),
        (403, {**DATE, "x-ratelimit-remaining": "4999", "x-ratelimit-reset": "1767225900"}, "Forbidden", None),
        (422, {}, "Validation Failed", None),
    ],
)
def test_the_wait_is_what_the_forge_asks_for(status, headers, message, seconds):
    error = error_for(status, headers, json.dumps({"message": message}))

    assert getattr(error, "wait_seconds", None) == seconds


def test_the_stand_in_for_github_and_the_calls_to_it_follow_its_published_description():
    description = Description(json.loads(github_api_description().read_text()))
    exchanges = exchanges_with(stand_ins.GitHub())

    assert description.departures(exchanges) == []
    assert {answer.status for _, answer in exchanges} == {200, 201, 404, 422}

    request, _ = exchanges[0]
    wrong = json_answer(201, {"web_url": "", "state": "opened"})
    assert len(description.departures([(request, wrong)])) == 2
