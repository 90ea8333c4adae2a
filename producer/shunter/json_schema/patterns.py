"""The regular expressions of a schema: which engine reads one, and the keywords that depend on it.

`jsonschema` would hand every pattern to Python's `re`, in which `$` matches before a last line break and `\\d` matches
any script's digits. No engine here bounds its time: the worker runs them in a process that it can end.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regress
from jsonschema import ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

from shunter.json_schema.dialect import Dialect

Matcher = Callable[[str], object]
"""Gives a true value if the pattern is found anywhere in the text."""

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
# `regress` recurses once for each alternative. Some tens of thousands overflow the stack, which ends the process.
_MAX_ALTERNATIVES = 5000


@lru_cache(maxsize=1024)
def matcher(pattern: str, dialect: Dialect) -> Matcher:
    """The pattern as the dialect reads it, or failing that as Python does. Raises ValueError if nothing can."""
    fits_regress = pattern.count("|") < _MAX_ALTERNATIVES
    if dialect == "pydantic":
        with suppress(SchemaError):
            return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    elif fits_regress:
        with suppress(regress.RegressError):
            return regress.Regex(_ESCAPE.sub(_as_code_point, pattern), "u").find
    try:
        return re.compile(pattern).search
    except (re.error, OverflowError) as error:
        fault = str(error)
    # Without its Unicode flag, ECMA-262 allows more, such as `[\w-.]`. That comes last because it takes an escape
    # that it does not know, such as `\A` or `\p`, for a plain letter.
    if fits_regress and not set(_ESCAPE.findall(pattern)) & set("pPAZz"):
        with suppress(regress.RegressError):
            return regress.Regex(pattern).find
    raise ValueError(fault)


def _as_code_point(escape: re.Match[str]) -> str:
    """People escape punctuation that needs no escape, as in `\\-`, and the Unicode flag would refuse that."""
    character = escape[1]
    if character.isalnum():
        return escape[0]
    return f"\\u{{{ord(character):x}}}"


@dataclass(frozen=True)
class PatternKeywords:
    """Every keyword whose verdict depends on a pattern. Each method has the signature that `jsonschema` calls."""

    dialect: Dialect

    def by_name(self) -> dict[str, Callable[..., Iterator[ValidationError]]]:
        """The checks, by their keywords."""
        return {
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "unevaluatedProperties": self._unevaluated_properties,
        }

    def _pattern(self, validator: Any, pattern: str, value: Any, _: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matcher(pattern, self.dialect)(value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def _pattern_properties(self, validator: Any, rules: Any, value: Any, _: Any) -> Iterator[ValidationError]:
        if not isinstance(value, dict):
            return
        for pattern, rule in rules.items():
            for key in filter(matcher(pattern, self.dialect), value):
                yield from validator.descend(value[key], rule, path=key, schema_path=pattern)

    def _additional_properties(self, validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if not isinstance(value, dict):
            return
        others = value.keys() - self._named_keys(value, schema)
        if others and rule is False and schema.get("patternProperties"):
            patterns = _quoted(schema["patternProperties"])
            verb = "does" if len(others) == 1 else "do"
            yield ValidationError(f"{_quoted(others)} {verb} not match any of the regexes: {patterns}")
        else:
            yield from _check_others(validator, rule, value, others, "Additional")

    def _unevaluated_properties(self, validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if not isinstance(value, dict):
            return
        siblings = {keyword: each for keyword, each in schema.items() if keyword != "unevaluatedProperties"}
        others = value.keys() - self._evaluated_keys(validator, value, siblings)
        yield from _check_others(validator, rule, value, others, "Unevaluated")

    def _named_keys(self, value: dict[str, Any], schema: Any) -> set[str]:
        """The keys that `properties` or `patternProperties` speak of."""
        keys: set[str] = value.keys() & schema.get("properties", {}).keys()
        for pattern in schema.get("patternProperties", ()):
            keys.update(filter(matcher(pattern, self.dialect), value))
        return keys

    def _evaluated_keys(self, validator: Any, value: dict[str, Any], schema: Any) -> set[str]:
        """The keys that the schema speaks of, itself or through the subschemas that apply to this value."""
        if isinstance(schema, bool):
            return set()
        if "additionalProperties" in schema or "unevaluatedProperties" in schema:
            return set(value)
        keys = self._named_keys(value, schema)
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in schema:
                target = validator._resolver.lookup(schema[keyword])  # there is no public way to follow a reference
                there = validator.evolve(schema=target.contents, _resolver=target.resolver)
                keys |= self._evaluated_keys(there, value, target.contents)
        for subschema in _applying(validator, value, schema):
            keys |= self._evaluated_keys(validator, value, subschema)
        return keys


def _applying(validator: Any, value: dict[str, Any], schema: Any) -> Iterator[Any]:
    """The subschemas that hold for the value itself, or have to."""

    def holds(subschema: Any) -> bool:
        return next(validator.descend(value, subschema), None) is None

    yield from schema.get("allOf", ())
    yield from filter(holds, [*schema.get("anyOf", ()), *schema.get("oneOf", ())])
    yield from (rule for key, rule in schema.get("dependentSchemas", {}).items() if key in value)
    if "if" not in schema:
        return
    if holds(schema["if"]):
        yield from (schema["if"], schema.get("then", True))
    else:
        yield schema.get("else", True)


def _check_others(validator: Any, rule: Any, value: Any, others: set[str], adjective: str) -> Iterator[ValidationError]:
    if rule is not False:
        for key in sorted(others):
            yield from validator.descend(value[key], rule, path=key)
    elif others:
        verb = "was" if len(others) == 1 else "were"
        yield ValidationError(f"{adjective} properties are not allowed ({_quoted(others)} {verb} unexpected)")


def _quoted(names: Any) -> str:
    return ", ".join(map(repr, sorted(names)))
