"""Checking a value against a JSON Schema that `vetting` has accepted. Nothing here touches the network.

`jsonschema` is slow to import and most commands never need it, so each function imports what it uses.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from shunter.json_schema.dialect import Dialect
from shunter.text import preview

if TYPE_CHECKING:
    from jsonschema import FormatChecker, ValidationError

MAX_FAULTS = 50
"""The most faults that are reported for one value."""

FORMATS = ("date", "date-time", "email", "ipv4", "ipv6", "uuid")
"""The values of `format` that are enforced. The set is fixed, whichever optional packages a worker has."""

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w-]{0,59}")


def faults(value: Any, schema: Mapping[str, Any], dialect: Dialect = "ecma") -> list[str]:
    """Each way in which the value breaks the schema, as `path: what is wrong`; at most MAX_FAULTS."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # `draft_of` has read `$schema`, and is more forgiving than a `$ref` to the root would be.
    rules = {key: rule for key, rule in schema.items() if key != "$schema"}
    validator_class = _extended(draft_of(schema), dialect)
    # With an empty registry, a remote `$ref` is an error instead of a download.
    validator = validator_class(rules, registry=Registry(), format_checker=_formats())
    try:
        return [describe_fault(error) for error in islice(validator.iter_errors(value), MAX_FAULTS)]
    except RecursionError:
        return ["$: nested too deeply to be checked"]
    except Unresolvable as error:
        return [f"$: the schema's $ref {preview(error.ref, 80)!r} cannot be resolved"]


def json_path(parts: Iterable[str | int]) -> str:
    """For example `$.features[0].id`."""
    path = "$"
    for part in parts:
        if isinstance(part, str) and _PLAIN_KEY.fullmatch(part):
            path += f".{part}"
        else:
            path += f"[{preview(json.dumps(part), 60)}]"
    return path


def draft_of(schema: Mapping[str, Any]) -> Any:
    """The validator class of the draft that the schema names, or of 2020-12 if it names none that is known."""
    from jsonschema import Draft202012Validator, validators

    try:
        named = {"$schema": str(schema.get("$schema"))}
        return validators.validator_for(named, default=Draft202012Validator)
    except ValueError:  # not even a URL
        return Draft202012Validator


def describe_fault(error: "ValidationError") -> str:
    """`path: what is wrong`, on one short line. Under `anyOf` and the like, it is the most telling branch's fault."""
    from jsonschema.exceptions import best_match

    error = best_match([error])
    message = error.message
    shown = repr(error.instance)
    if message.startswith(shown):  # a long value must not crowd out what is wrong with it
        message = preview(shown, 60) + message[len(shown) :]
    return f"{preview(json_path(error.absolute_path))}: {preview(message, 300)}"


@cache
def _formats() -> "FormatChecker":
    from jsonschema import FormatChecker

    checker = FormatChecker(name for name in FORMATS if name != "date-time")
    checker.checks("date-time", raises=ValueError)(_is_date_time)
    return checker


def _is_date_time(value: Any) -> bool:
    if not isinstance(value, str):
        return True  # a format says nothing about other types
    datetime.fromisoformat(value.upper())  # raises ValueError, but takes a date without a time
    return ":" in value


@cache
def _extended(draft: Any, dialect: Dialect) -> Any:
    """The draft's validator class, with better checks for some keywords."""
    from jsonschema import ValidationError, validators

    from shunter.json_schema.patterns import PatternKeywords

    def multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Iterator[ValidationError]:
        # In binary floats, 19.99 is not a multiple of 0.01.
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield ValidationError(f"{value!r} is not a multiple of {step}")

    def unique_items(validator: Any, wanted: Any, value: Any, _: Any) -> Iterator[ValidationError]:
        # The stock check compares every pair of objects.
        if not wanted or not validator.is_type(value, "array"):
            return
        distinct = {_hashable(item) for item in value}
        if len(distinct) < len(value):
            yield ValidationError("has non-unique elements")

    def model_keys(validator: Any, rule: Any, value: Any, _: Any) -> Iterator[ValidationError]:
        # For an enum of numbers as keys, pydantic asks that the keys be numbers, which no JSON key is.
        if not validator.is_type(value, "object"):
            return
        for key in value:
            errors = list(validator.descend(key, rule))
            if errors and list(validator.descend(_decoded(key), rule)):
                yield from errors

    def evolve(validator: Any, **changes: Any) -> Any:
        # A subschema that names its draft switches to that draft's stock validator, which lacks these checks.
        evolved = stock_evolve(validator, **changes)
        if type(evolved) is extended:
            return evolved
        other_draft: Any = type(evolved)
        return _extended(other_draft, dialect)(evolved.schema, format_checker=_formats(), _resolver=evolved._resolver)

    checks = {"multipleOf": multiple_of, "uniqueItems": unique_items, **PatternKeywords(dialect).by_name()}
    if dialect == "pydantic":
        checks["propertyNames"] = model_keys
    extend: Any = validators.extend
    extended = extend(draft, {keyword: check for keyword, check in checks.items() if keyword in draft.VALIDATORS})
    stock_evolve = extended.evolve
    extended.evolve = evolve
    return extended


def _decoded(key: str) -> Any:
    try:
        return json.loads(key)
    except ValueError:
        return key


def _hashable(value: Any) -> Any:
    """A stand-in that is equal to another just when the two values are equal as JSON."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(_hashable, value))
    if isinstance(value, bool):  # in Python, True == 1
        return ("boolean", value)
    return value
