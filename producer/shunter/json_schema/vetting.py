"""A job's JSON Schema: checked when it is submitted, and applied to the answer. Nothing here touches the network."""

import graphlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, PydanticUserError

from shunter.errors import InvalidInput
from shunter.settings.sections import Limits
from shunter.text import preview

if TYPE_CHECKING:
    from jsonschema import FormatChecker, ValidationError

MAX_FAULTS = 50
_MAX_EXPANSION = 100_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_PLAIN_KEY = re.compile(r"[A-Za-z_][\w-]{0,59}")


def check_schema(schema: Mapping[str, Any] | type[BaseModel], limits: Limits) -> dict[str, Any]:
    """The schema as plain JSON, or InvalidInput if no answer could be checked against it."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        text = _model_text(schema)
    elif isinstance(schema, Mapping):
        text = _text(schema, limits.schema_depth)
    else:
        raise _invalid(f"expected a JSON object or a pydantic model class, not {type(schema).__name__}")
    _check_text(text, limits.schema_bytes, limits.schema_depth)
    checked: dict[str, Any] = json.loads(text)
    return checked


def faults(value: Any, schema: Mapping[str, Any]) -> list[str]:
    """Each way in which the value breaks the schema, as `path: what is wrong`; at most MAX_FAULTS."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # A `$ref` to a root that names its draft would switch back to the stock validator.
    rules = {key: rule for key, rule in schema.items() if key != "$schema"}
    validator = _extended(_draft(schema))(rules, registry=Registry(), format_checker=_formats())
    try:
        return [_describe(error) for error in islice(validator.iter_errors(value), MAX_FAULTS)]
    except RecursionError:
        return ["$: nested too deeply to be checked"]
    except Unresolvable as error:
        return [f"$: the schema's $ref {preview(error.ref, 80)!r} cannot be resolved"]


def json_path(parts: Iterable[str | int]) -> str:
    """For example `$.features[0].id`."""
    steps = (
        f".{part}" if isinstance(part, str) and _PLAIN_KEY.fullmatch(part) else f"[{preview(json.dumps(part), 60)}]"
        for part in parts
    )
    return "$" + "".join(steps)


def _invalid(reason: str, hint: str | None = None) -> InvalidInput:
    return InvalidInput(f"The schema is not a valid JSON Schema: {reason}", hint=hint, code="invalid_schema")


def _refused(reason: str, hint: str | None = None) -> InvalidInput:
    return InvalidInput(f"The schema {reason}", hint=hint, code="invalid_schema")


def _too_deep(limit: int) -> InvalidInput:
    return _refused(f"is nested too deep: the limit is {limit} levels (limits.schema_depth)")


def schema_of(model: type[BaseModel]) -> Any:
    return json.loads(_model_text(model))


@lru_cache(maxsize=64)
def _model_text(model: type[BaseModel]) -> str:
    try:
        return json.dumps(model.model_json_schema(), ensure_ascii=False, allow_nan=False)
    except (PydanticUserError, AttributeError, ValueError) as error:
        raise _refused(f"cannot be made from {model.__name__}: {preview(str(error).splitlines()[0])}") from None


def _text(schema: Mapping[str, Any], max_depth: int) -> str:
    def plain(value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"it holds a {type(value).__name__}, which is not JSON")

    try:
        return json.dumps(schema, ensure_ascii=False, allow_nan=False, default=plain)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except (TypeError, ValueError) as error:
        raise _invalid(preview(str(error))) from None


@lru_cache(maxsize=64)
def _check_text(text: str, max_bytes: int, max_depth: int) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise _invalid("it holds a lone surrogate, which is not text") from None
    if size > max_bytes:
        raise _refused(f"is too big: {size:,} bytes, and the limit is {max_bytes:,} (limits.schema_bytes)")
    try:
        schema = json.loads(text)
        if _depth(schema) > max_depth:
            raise _too_deep(max_depth)
        _check_expansion(_walk(schema))
    except RecursionError:
        raise _too_deep(max_depth) from None


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    return depth


def _draft(schema: Mapping[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, validators

    try:
        named = {"$schema": str(schema.get("$schema"))}
        return validators.validator_for(named, default=Draft202012Validator)
    except ValueError:  # not even a URL
        return Draft202012Validator


def _check_keywords(schema: Any, draft: Any) -> None:
    if error := next(draft(draft.META_SCHEMA).iter_errors(schema), None):
        raise _invalid(_describe(error))


def _walk(root: dict[str, Any]) -> dict[int, list[int]]:
    """Check every subschema. Returns, for each by identity, those that it applies to the very same value."""
    from referencing import Registry
    from referencing.jsonschema import specification_with

    draft = _draft(root)
    if draft.__name__ == "Draft3Validator":
        raise _refused("names draft 3 of JSON Schema, which is not supported", "Use draft 4 or newer.")
    _check_keywords(root, draft)
    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    applies: dict[int, list[int]] = {}
    nested: list[tuple[Any, Any]] = [(root, Registry().resolver_with_root(specification.create_resource(root)))]
    referenced: list[tuple[Any, Any]] = []
    while nested or referenced:
        vetted = bool(nested)
        schema, resolver = (nested or referenced).pop()
        if isinstance(schema, bool) or id(schema) in applies or (vetted and not isinstance(schema, dict)):
            continue
        if not vetted:  # a `$ref` may point where the metaschema does not look, such as `#/components/x`
            _check_keywords(schema, draft)
        _check_patterns(schema)
        targets = [_resolve(schema[keyword], resolver) for keyword in _REFERENCES if keyword in schema]
        referenced += [(target.contents, target.resolver) for target in targets]
        applies[id(schema)] = [id(each) for each in (*_in_place(schema), *(target.contents for target in targets))]
        for child in specification.subresources_of(schema):
            if isinstance(child, dict):
                nested.append((child, resolver.in_subresource(specification.create_resource(child))))
    return applies


def _in_place(schema: dict[str, Any]) -> Iterator[Any]:
    for keyword in ("allOf", "anyOf", "oneOf", "not", "if", "then", "else"):
        rule = schema.get(keyword, [])
        yield from rule if isinstance(rule, list) else [rule]
    for keyword in ("dependentSchemas", "dependencies"):
        if isinstance(rule := schema.get(keyword), dict):
            yield from rule.values()


def _resolve(reference: Any, resolver: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        return resolver.lookup(reference)
    except (Unresolvable, ValueError, TypeError, AttributeError):
        shown = preview(str(reference), 100)
        if shown.startswith("#"):
            raise _refused(f"has a dangling $ref: {shown!r} points to nothing") from None
        raise _refused(f"has a remote $ref, which is never fetched: {shown!r}", "Copy it into $defs.") from None


def _check_patterns(schema: dict[str, Any]) -> None:
    for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            reason = f"has a bad regex, {preview(pattern, 80)!r}: {preview(str(error), 80)}"
            raise _refused(reason, "Patterns are read by Python's `re` module.") from None


def _check_expansion(applies: dict[int, list[int]]) -> None:
    """Refuse references that would make checking one value endless, or take exponential time."""
    sizes: dict[int, int] = {}
    try:
        for schema in graphlib.TopologicalSorter(applies).static_order():
            sizes[schema] = 1 + sum(sizes[each] for each in applies.get(schema, ()))
            if sizes[schema] > _MAX_EXPANSION:
                raise _refused(f"is too big: its $refs apply over {_MAX_EXPANSION:,} subschemas to one value")
    except graphlib.CycleError:
        raise _refused("has an endless $ref loop: it refers to itself with no property or item in between") from None


@cache
def _formats() -> "FormatChecker":
    """A fixed set, so that what a worker accepts does not depend on which optional packages it has."""
    from jsonschema import FormatChecker

    checker = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
    checker.checks("date-time", raises=ValueError)(
        lambda value: not isinstance(value, str) or bool(datetime.fromisoformat(value.upper()) and ":" in value)
    )
    return checker


@cache
def _extended(draft: Any) -> Any:
    from jsonschema import ValidationError, validators

    def multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Iterator[ValidationError]:
        # In binary floats, 19.99 is not a multiple of 0.01.
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")

    def unique_items(validator: Any, wanted: Any, value: Any, _: Any) -> Iterator[ValidationError]:
        # The stock check compares every pair of objects.
        if wanted and validator.is_type(value, "array") and len(set(map(_hashable, value))) < len(value):
            yield ValidationError("has non-unique elements")

    extend: Any = validators.extend
    return extend(draft, {"multipleOf": multiple_of, "uniqueItems": unique_items})


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(_hashable, value))
    return ("boolean", value) if isinstance(value, bool) else value


def _describe(error: "ValidationError") -> str:
    from jsonschema.exceptions import best_match

    error = best_match([error])
    message, shown = error.message, repr(error.instance)
    if message.startswith(shown):  # a long value must not crowd out what is wrong with it
        message = preview(shown, 60) + message[len(shown) :]
    return f"{preview(json_path(error.absolute_path))}: {preview(message, 300)}"
