"""Holds a forge's stand-in, and what Shunter sends to it, to the service's OpenAPI 3 description.

The suite does so for GitHub. GitLab publishes its description only in its own repository, so that check is run by hand:

    python -m tests.support.api_descriptions gitlab openapi_v3.yaml
"""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import yaml

from shunter.settings.forge import ForgeSettings
from shunter_worker.publishing import forges
from shunter_worker.publishing.errors import PublishFailed
from tests.support.forges import PROJECT, TOKEN, GitHub, GitLab

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


def exchanges_with(stand_in):
    """Every call that Shunter makes, with every kind of answer that the stand-in gives to a valid token."""
    with stand_in, mock.patch.dict(os.environ, FORGE_TOKEN=TOKEN):
        api_url = stand_in.url + stand_in.api_path
        settings = ForgeSettings(type=stand_in.type, api_url=api_url, project=PROJECT, token_env="FORGE_TOKEN")
        stand_in.branches.add("work")
        with forges.connect(settings) as forge:
            forge.open("work", "main", "title", "body")
            forge.open("work", "main", "title", "body")
            forge.reword(1, "new title", "new body")
            for state in ("open", "closed", "merged"):
                stand_in.pulls[0].state = state
                forge.read(1)
                forge.find("work", "main")
            with suppress(PublishFailed):
                forge.read(2)
            with suppress(PublishFailed):
                forge.open("absent", "main", "title", "body")
    return stand_in.exchanges


class Description:
    def __init__(self, document):
        self._document = document

    def departures(self, exchanges):
        """What the description does not allow. An answer may leave fields out, but has none that is not described."""
        return [departure for request, answer in exchanges for departure in self._of_exchange(request, answer)]

    def _of_exchange(self, request, answer):
        where = f"{request.method} {request.path}"
        operation = self._operation(request)
        if operation is None:
            yield f"{where}: no such operation"
            return
        parameters = [self._resolved(parameter) for parameter in operation.get("parameters", [])]
        in_query = {parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"}
        yield from self._of_value(request.query, {"properties": in_query}, f"{where} query", whole=True)
        if request.content:
            schema = self._json_schema(operation["requestBody"])
            yield from self._of_value(json.loads(request.content), schema, f"{where} request", whole=True)
        response = operation["responses"].get(str(answer.status))
        if response is None:
            yield f"{where}: no answer {answer.status}"
        elif answer.status < 300:
            yield from self._of_answer(json.loads(answer.content), self._json_schema(response), f"{where} answer")

    def _of_answer(self, value, schema, where):
        if isinstance(value, list):  # GitLab describes a list by the schema of one item
            schema = {"type": "array", "items": schema.get("items", schema)}
        return self._of_value(value, schema, where, whole=False)

    def _of_value(self, value, schema, where, *, whole):
        schema = self._resolved(schema)
        if value is None:
            if not schema.get("nullable"):
                yield f"{where}: may not be null"
        elif not isinstance(value, _TYPES[schema.get("type", "object")]) or value not in schema.get("enum", [value]):
            yield f"{where}: may not be {value!r}"
        elif isinstance(value, list):
            for item in value:
                yield from self._of_value(item, schema["items"], where, whole=whole)
        elif isinstance(value, dict):
            if whole:
                yield from (f"{where}: lacks {name}" for name in schema.get("required", []) if name not in value)
            for name, item in value.items():
                if name in schema["properties"]:
                    yield from self._of_value(item, schema["properties"][name], f"{where}.{name}", whole=whole)
                else:
                    yield f"{where}: has no {name}"

    def _operation(self, request):
        for template, operations in self._document["paths"].items():
            pattern = "[^/]+".join(map(re.escape, re.split(r"\{\w+\}", template)))
            if re.fullmatch(pattern, request.path) and request.method.lower() in operations:
                return operations[request.method.lower()]
        return None

    def _json_schema(self, message):
        return self._resolved(self._resolved(message)["content"]["application/json"]["schema"])

    def _resolved(self, node):
        while "$ref" in node:
            names = node["$ref"].split("/")[1:]
            node = self._document
            for name in names:
                node = node[name]
        return node


if __name__ == "__main__":
    service, file = sys.argv[1:]
    exchanges = exchanges_with({"github": GitHub, "gitlab": GitLab}[service]())
    departures = Description(yaml.load(Path(file).read_text(), yaml.CSafeLoader)).departures(exchanges)
    print(*dict.fromkeys(departures), f"{len(exchanges)} exchanges, {len(departures)} departures", sep="\n")
    sys.exit(bool(departures))
