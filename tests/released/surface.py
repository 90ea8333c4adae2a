"""Lists what outside programs can depend on, one fact a line.

`python tests/released/surface.py > tests/released/surface-COMMIT.txt` records a release. The same code must describe
every release, so it reaches Shunter by public names, and by the few private ones that have not moved.
"""

import dataclasses
import enum
import inspect
import typing

import typer.main
from pydantic import BaseModel

import shunter
import shunter.cli
import shunter.tracker
from shunter.http.app import create_app


def facts():
    return sorted({*python_facts(), *command_facts(), *http_facts()})


def python_facts():
    """Settings and the JSON of `--json` are pydantic models, so they are found here too."""
    for module in (shunter, shunter.tracker):
        for name in module.__all__:
            yield from _describe(f"python {module.__name__}.{name}", getattr(module, name))


def _describe(path, value):
    yield path
    if inspect.isfunction(value):
        yield from _function(path, value)
    elif inspect.isclass(value):
        yield from _class(path, value)


def _class(path, cls):
    yield from _shape(path, cls)
    for base in cls.__mro__[1:]:
        if issubclass(base, BaseException):
            yield f"{path} is a {base.__name__}"
    for name, member in _own_members(cls):
        yield f"{path}.{name}"
        function = getattr(member, "__func__", member)
        if inspect.isfunction(function):
            yield from _function(f"{path}.{name}", function)


def _own_members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("shunter")]
    for name in {name for base in ours for name in vars(base)}:
        if name in _SPECIAL_METHODS or not name.startswith(("_", "model_")):
            yield name, inspect.getattr_static(cls, name)


_SPECIAL_METHODS = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def _function(path, function):
    hints = _hints(function)
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield from _keywords(path, hints.get(parameter.name))
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            yield from _parameter(path, place, parameter)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        yield f"{path} is asynchronous"
    yield from _shape(f"{path}()", hints.get("return"))


def _hints(function):
    try:
        return typing.get_type_hints(function, localns=vars(shunter.tracker))
    except NameError:  # an annotation names something that is imported for type checkers only
        return {}


def _keywords(path, annotation):
    if typing.get_origin(annotation) is typing.Unpack:
        [options] = typing.get_args(annotation)
        for name in options.__annotations__:
            yield f"{path}({name}=)"


def _parameter(path, place, parameter):
    if parameter.kind is not parameter.KEYWORD_ONLY:
        yield f"{path} takes {parameter.name} in place {place}"
    if parameter.kind is not parameter.POSITIONAL_ONLY:
        yield f"{path}({parameter.name}=)"
    if parameter.default is parameter.empty:
        yield f"required: {path}({parameter.name}=)"


def _shape(path, annotation, enclosing=()):
    """The fields and values that a type holds. They are named by path, since most classes' names are private."""
    origin = typing.get_origin(annotation)
    if origin is typing.Literal:
        for value in typing.get_args(annotation):
            yield f"{path} may be {value}"
    elif origin:
        for argument in typing.get_args(annotation):
            yield from _shape(path, argument, enclosing)
    elif inspect.isclass(annotation) and annotation not in enclosing:
        yield from _class_shape(path, annotation, enclosing)


def _class_shape(path, cls, enclosing):
    is_described_elsewhere = cls.__name__ in (*shunter.__all__, *shunter.tracker.__all__)
    if is_described_elsewhere and not path.endswith(f".{cls.__name__}"):
        yield f"{path} holds {cls.__name__}"
    elif issubclass(cls, enum.Enum):
        for member in cls:
            yield f"{path} may be {member.value}"
    else:
        for name, annotation in _fields(cls):
            yield f"{path}.{name}"
            yield from _shape(f"{path}.{name}", annotation, (*enclosing, cls))


def _fields(cls):
    if issubclass(cls, BaseModel):
        for name, field in cls.model_fields.items():
            yield name, field.annotation
            if field.alias:
                yield field.alias, None
    elif dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            yield field.name, field.type


def command_facts():
    group = typer.main.get_command(shunter.cli._app(shunter.cli._PLACES))
    for name, command in {"": group, **group.commands}.items():
        path = f"command shunter {name}".strip()
        yield path
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for place, argument in enumerate(arguments):
            yield f"{path} takes argument {place}"
            if argument.required:
                yield f"required: {path} takes argument {place}"
        for option in command.params:
            if option not in arguments:
                yield from _option(path, option)


def _option(path, option):
    for flag in (*option.opts, *option.secondary_opts):
        yield f"{path} {flag}"
        yield f"{path} {flag} takes {'no' if option.is_flag else 'a'} value"
        if option.multiple:
            yield f"{path} {flag} repeats"
        if option.required:
            yield f"required: {path} {flag}"


def http_facts():
    app = create_app(shunter.AsyncClient(settings=shunter.Settings()))
    for route in app.routes:  # the dashboard's, which the OpenAPI document leaves out
        for method in getattr(route, "methods", None) or ():
            yield f"route {method} {route.path}"
    document = app.openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield from _operation(f"route {method.upper()} {path}", operation, document["components"]["schemas"])


def _operation(path, operation, schemas):
    yield path
    yield f"{path} is named {operation['operationId']}"  # generated clients name their methods after it
    for parameter in operation.get("parameters", ()):
        yield f"{path} {parameter['in']} {parameter['name']}"
        if parameter.get("required"):
            yield f"required: {path} {parameter['in']} {parameter['name']}"
    for content in operation.get("requestBody", {}).get("content", {}).values():
        yield from _json_fields(f"{path} body", content.get("schema", {}), schemas)
    for status, response in operation["responses"].items():
        if status.startswith("2"):
            for media_type, content in response.get("content", {}).items():
                yield f"{path} gives {status} {media_type}"
                yield from _json_fields(f"{path} {status}", content.get("schema", {}), schemas)


def _json_fields(path, schema, schemas):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name == "Job":  # most routes give one, and its fields are among the Python facts
            yield f"{path} holds Job"
            return
        schema = schemas[name]
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _json_fields(f"{path}.{name}", field, schemas)
    for part in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(part, dict):
            yield from _json_fields(path, part, schemas)


if __name__ == "__main__":
    print("\n".join(facts()))
