"""Checking a job's JSON Schema when it is submitted. Nothing here touches the network."""

import graphlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError

from shunter.errors import InvalidInput
from shunter.json_schema.validation import describe_fault, draft_of
from shunter.settings.sections import Limits
from shunter.text import preview

_MAX_EXPANSION = 100_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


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


def _check_keywords(schema: Any, draft: Any) -> None:
    if error := next(draft(draft.META_SCHEMA).iter_errors(schema), None):
        raise _invalid(describe_fault(error))


def _walk(root: dict[str, Any]) -> dict[int, list[int]]:
    """Check every subschema. Returns, for each by identity, those that it applies to the very same value."""
    from referencing import Registry
    from referencing.jsonschema import specification_with

    draft = draft_of(root)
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
