"""Checking a job's JSON Schema when it is submitted. Nothing here touches the network.

`referencing` is slow to import and most commands never need it, so each function imports what it uses.
"""

import graphlib
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError

from shunter.errors import InvalidInput
from shunter.json_schema.dialect import Dialect
from shunter.json_schema.validation import describe_fault, draft_of
from shunter.settings.limits import Limits
from shunter.text import preview

# How many subschemas may apply to one value. A few `$ref`s that double each other's work would hold a worker for days.
_MAX_EXPANSION = 100_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

_Applications = dict[int, list[int]]
"""For each subschema, those that it applies to the very same value. Dicts cannot be keys, so each is its `id()`."""


def check_schema(
    schema: Mapping[str, Any] | type[BaseModel], limits: Limits, dialect: Dialect = "ecma"
) -> dict[str, Any]:
    """The schema as plain JSON, or InvalidInput if no answer could be checked against it."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        text = _model_text(schema)
    elif isinstance(schema, Mapping):
        text = _mapping_text(schema, limits.schema_depth)
    else:
        raise _invalid(f"expected a JSON object or a pydantic model class, not {type(schema).__name__}")
    _check_text(text, limits.schema_bytes, limits.schema_depth, dialect)
    checked: dict[str, Any] = json.loads(text)
    return checked


def _invalid(reason: str, hint: str | None = None) -> InvalidInput:
    return InvalidInput(f"The schema is not a valid JSON Schema: {reason}", hint=hint, code="invalid_schema")


def _refused(reason: str, hint: str | None = None) -> InvalidInput:
    return InvalidInput(f"The schema {reason}", hint=hint, code="invalid_schema")


def _too_deep(limit: int) -> InvalidInput:
    return _refused(f"is nested too deep: the limit is {limit} levels (limits.schema_depth)")


def schema_of(model: type[BaseModel]) -> Any:
    """The JSON Schema of a pydantic model, as a new object that the caller may change."""
    return json.loads(_model_text(model))


@lru_cache(maxsize=64)
def _model_text(model: type[BaseModel]) -> str:
    try:
        return json.dumps(model.model_json_schema(), ensure_ascii=False, allow_nan=False)
    except (PydanticUserError, AttributeError, ValueError) as error:
        raise _refused(f"cannot be made from {model.__name__}: {preview(str(error).splitlines()[0])}") from None


def _mapping_text(schema: Mapping[str, Any], max_depth: int) -> str:
    def as_dict(value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"it holds a {type(value).__name__}, which is not JSON")

    try:
        return json.dumps(schema, ensure_ascii=False, allow_nan=False, default=as_dict)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except (TypeError, ValueError) as error:
        raise _invalid(preview(str(error))) from None


@lru_cache(maxsize=64)
def _check_text(text: str, max_bytes: int, max_depth: int, dialect: Dialect) -> None:
    """Takes text so that it can be cached: the jobs of a batch usually share one schema."""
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
        _check_expansion(_check_subschemas(schema, dialect))
    except RecursionError:
        raise _too_deep(max_depth) from None


def _depth(value: Any) -> int:
    """How deeply objects and arrays nest. It goes level by level, so that no depth overflows the stack."""
    depth = 0
    level = [value]
    while any(isinstance(node, dict | list) for node in level):
        depth += 1
        children: list[Any] = []
        for node in level:
            if isinstance(node, dict):
                children += node.values()
            elif isinstance(node, list):
                children += node
        level = children
    return depth


def _check_keywords(schema: Any, draft: Any) -> None:
    """Checks the schema, and all that is nested in it, against its draft's metaschema."""
    error = next(draft(draft.META_SCHEMA).iter_errors(schema), None)
    if error is not None:
        raise _invalid(describe_fault(error))


def _check_subschemas(root: dict[str, Any], dialect: Dialect) -> _Applications:
    """Checks the keywords, patterns and references of every subschema that is nested in the root or referred to."""
    from referencing import Registry
    from referencing.jsonschema import specification_with

    draft = draft_of(root)
    if draft.__name__ == "Draft3Validator":
        raise _refused("names draft 3 of JSON Schema, which is not supported", "Use draft 4 or newer.")
    _check_keywords(root, draft)
    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    root_resolver = Registry().resolver_with_root(specification.create_resource(root))

    applies: _Applications = {}
    # What is still to visit, each with the resolver of its own `$ref`s. Nested schemas go first: the metaschema has
    # checked them along with their parent, so a `$ref` to one of them costs nothing more.
    nested: list[tuple[Any, Any]] = [(root, root_resolver)]
    referenced: list[tuple[Any, Any]] = []
    while nested or referenced:
        if nested:
            schema, resolver = nested.pop()
            if id(schema) in applies:
                continue
        else:
            schema, resolver = referenced.pop()
            if isinstance(schema, bool) or id(schema) in applies:
                continue
            # A `$ref` may point where the metaschema does not look, such as `#/components/x`.
            _check_keywords(schema, draft)
        _check_patterns(schema, dialect)

        applies[id(schema)] = [id(subschema) for subschema in _applied_in_place(schema)]
        for keyword in _REFERENCES:
            if keyword in schema:
                target = _resolve(schema[keyword], resolver)
                referenced.append((target.contents, target.resolver))
                applies[id(schema)].append(id(target.contents))
        for child in specification.subresources_of(schema):
            if isinstance(child, dict):
                nested.append((child, resolver.in_subresource(specification.create_resource(child))))
    return applies


def _applied_in_place(schema: dict[str, Any]) -> Iterator[Any]:
    """The subschemas that apply to the same value as the schema does, not to a property or an item of it."""
    for keyword in ("allOf", "anyOf", "oneOf", "not", "if", "then", "else"):
        rule = schema.get(keyword, [])
        if isinstance(rule, list):
            yield from rule
        else:
            yield rule
    for keyword in ("dependentSchemas", "dependencies"):
        rule = schema.get(keyword)
        if isinstance(rule, dict):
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


def _check_patterns(schema: dict[str, Any], dialect: Dialect) -> None:
    from shunter.json_schema.patterns import matcher

    for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
        try:
            matcher(pattern, dialect)
        except ValueError as error:
            reason = f"has a bad regex, {preview(pattern, 80)!r}: {preview(str(error), 80)}"
            raise _refused(reason, "Patterns are ECMA-262 regular expressions, as in JavaScript.") from None


def _check_expansion(applies: _Applications) -> None:
    """Refuses references that would make checking one value endless, or take exponential time."""
    sizes: dict[int, int] = {}
    try:
        for schema in graphlib.TopologicalSorter(applies).static_order():
            sizes[schema] = 1 + sum(sizes[applied] for applied in applies.get(schema, ()))
            if sizes[schema] > _MAX_EXPANSION:
                raise _refused(f"is too big: its $refs apply over {_MAX_EXPANSION:,} subschemas to one value")
    except graphlib.CycleError:
        raise _refused("has an endless $ref loop: it refers to itself with no property or item in between") from None
