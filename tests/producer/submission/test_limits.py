"""Every field of every request has a limit, and input past it costs little and is not echoed."""

import importlib
import itertools
import pkgutil
import subprocess
import tracemalloc
from types import SimpleNamespace

import pytest

import shunter.http
from shunter import InvalidInput
from tests.support.api import caller, serve
from tests.support.fleet import SHUNTER
from tests.support.tools import ROOT

LONG = "x" * 7_000_000
MANY = list(range(200_000))
MANY_KEYS = dict.fromkeys(map(str, MANY), 1)

# Their limits depend on settings or belong to `Client`, so the schema cannot state them. They are tried below.
LIMITED_BY_CODE = {"files", "metadata", "prompt", "schema", "prd_text", "query", "line", "limit", "context"}
LIMITED_BY_CODE.add("tracker")  # by the size of the body, and then by that of each feature's prompt
LIMITED_BY_CODE.add("jobs")  # by limits.jobs_per_file, and each as a request of its own


def request_models():
    from shunter.model.bounds import BoundedRequest

    for module in pkgutil.walk_packages(shunter.http.__path__, "shunter.http."):
        importlib.import_module(module.name)
    return BoundedRequest.__subclasses__()


def is_limited(schema, definitions):
    if "$ref" in schema:
        return is_limited(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return all(is_limited(choice, definitions) for choice in schema["anyOf"])
    if schema.keys() & {"enum", "const"}:
        return True
    match schema.get("type"):
        case "string":
            return "maxLength" in schema or schema.get("format") == "date-time"
        case "integer" | "number":
            return "maximum" in schema
        case "array":
            return "maxItems" in schema and is_limited(schema["items"], definitions)
        case "object" if "properties" in schema:
            return all(is_limited(field, definitions) for field in schema["properties"].values())
        case "object":
            parts = [schema.get("propertyNames", {}) | {"type": "string"}, schema.get("additionalProperties")]
            return "maxProperties" in schema and all(
                part is not True and is_limited(part, definitions) for part in parts
            )
    return schema.get("type") in ("boolean", "null")


def test_every_field_of_every_request_states_its_limit():
    unlimited = []
    for model in request_models():
        schema = model.model_json_schema()
        for name, field in schema["properties"].items():
            if name not in LIMITED_BY_CODE and not is_limited(field, schema.get("$defs", {})):
                unlimited.append(f"{model.__name__}.{name}")
    assert unlimited == []


def test_every_body_of_the_api_is_among_the_models_that_are_checked():
    models = request_models()
    bodies = vars(shunter.http.bodies)
    assert {name for name in bodies if name.endswith("Request")} - {"Request", "BoundedRequest"} <= {
        model.__name__ for model in models
    }


def test_every_field_that_has_a_size_is_in_the_table_of_limits():
    table = (ROOT / "docs/limits.md").read_text()
    missing = []
    for model in request_models():
        if model.__name__ == "JobQuery":  # filters share a row
            continue
        for name, field in model.model_json_schema()["properties"].items():
            if "'max" in str(field) and f"`{name}`" not in table:
                missing.append(name)
    assert missing == []


def refusal(call):
    """The error, which must be short and must not have taken much memory."""
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput) as raised:
            call()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 60_000_000
    assert len(f"{raised.value.message} {raised.value.hint}") < 600
    return raised.value


def test_no_option_takes_a_huge_value_or_gives_an_error_for_each_entry(fleet):
    from shunter.submission.request import OPTIONS

    for name, value in itertools.product(OPTIONS, (LONG, MANY, MANY_KEYS, [LONG])):
        error = refusal(lambda: fleet.client.submit("p", **{name: value}))  # noqa: B023
        assert error.message.count(";") <= 1, name
    assert fleet.client.ids() == []


def test_celery_s_submit_task_has_the_same_limits():
    from shunter_worker.broker.submit_task import to_request

    message = SimpleNamespace(id="task", eta=None, expires=None, delivery_info={})
    for arguments in ({"tags": MANY}, {"agent": LONG}, MANY_KEYS):
        assert "at most" in refusal(lambda: to_request(message, ["p"], arguments)).message  # noqa: B023


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"not": value}
    return value


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.submit(LONG), "limits.prompt_bytes"),
        (lambda client: client.submit("p", agent=LONG), "at most 256 characters"),
        (lambda client: client.submit("p", tags=map(str, itertools.count())), "at most 32"),
        (lambda client: client.submit("p", schema=nested(5000)), "too deep"),
        (lambda client: client.submit("p", schema=dict.fromkeys(MANY)), "at most 100000"),
        (lambda client: client.submit("p", **{LONG: 1}), "unknown field"),
        (lambda client: client.submit_many([{"prompt": "p", **MANY_KEYS}]), "at most 200 fields"),
        (lambda client: client.submit_tracker("p", file_tree=LONG), "file_tree"),
        (lambda client: client.submit_tracker("p", source=LONG), "source"),
        (lambda client: client.submit_tracker("p", context={"a": LONG}), "262,144 characters"),
        (lambda client: client.submit_tracker("p", context=nested(500)), "200 deep"),
        (lambda client: client.submit_tracker("p", context={"a": object()}), "JSON"),
        (lambda client: client.search(LONG), "2,000"),
        (lambda client: client.team("@pm a -> " * 500_000), "limits.jobs_per_team_line"),
        (lambda client: client.team(f"@pm {LONG}{LONG}"), "8,000,000"),
        (lambda client: client.team(f"@{LONG} a"), "Unknown agent"),
        (lambda client: client.list(tag=MANY), "at most 32"),
        (lambda client: client.list(queue=LONG), "at most 256"),
        (lambda client: client.page(cursor=LONG), "Not a cursor"),
        (lambda client: client.pause(LONG), "Unknown backend"),
        (lambda client: client.usage(by=[LONG]), "Valid"),
    ],
)
def test_a_request_past_a_limit_is_refused_by_name(fleet, call, cause):
    assert cause in refusal(lambda: call(fleet.client)).message
    assert fleet.client.ids() == []


def test_a_large_repository_s_outline_is_taken(fleet):
    outline = "src/some/folder/with/a/file.py\n" * 50_000
    assert fleet.client.submit_tracker("p", file_tree=outline).input["file_tree"] == outline


def test_the_api_refuses_in_few_words(fleet):
    requests = [
        ("/v1/jobs", {"prompt": "p", "tags": MANY}, "at most 32"),
        ("/v1/jobs", {"prompt": "p", "agent": LONG}, "at most 256"),
        ("/v1/searches", {"query": "weather", **MANY_KEYS}, "at most 200 fields"),
        ("/v1/trackers", {"prd_text": "p", "file_tree": LONG}, "file_tree"),
        ("/v1/trackers", {"prd_text": "p", "context": MANY_KEYS}, "at most 256"),
        ("/v1/jobs/abc/retry", {"chain": MANY}, "at most 32"),
        ("/v1/jobs", {"prompt": "p", "schema": nested(300)}, "recursion limit"),
    ]
    with caller(serve(fleet)) as api:
        for path, body, cause in requests:
            response = api.post(path, json=body)
            assert (response.is_client_error, cause in response.text, len(response.text) < 600) == (True,) * 3, cause
        assert "at most 256" in api.get("/v1/jobs", params={"tag": "x" * 9000}).text
        assert "at most 256" in api.post("/v1/jobs", json={"prompt": "p"}, headers={"Idempotency-Key": "x" * 9000}).text


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("submit < /dev/zero", "not text"),
        ("submit < /dev/urandom", "too large"),
        ("submit --file /dev/zero", "not text"),
        ("submit p --schema /dev/urandom", "too large"),
        ("tracker /dev/zero", "not text"),
    ],
)
def test_an_endless_file_is_refused(fleet, command, cause):
    capped = ["bash", "-c", f'ulimit -v 1500000; exec "$@" {command}', "-", *SHUNTER]
    done = subprocess.run(capped, env=fleet.env, cwd=fleet.folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr[-300:]
