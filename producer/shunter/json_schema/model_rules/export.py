"""Writing a model's core schema as JSON. This runs in the caller's process, where the model is.

A schema node stays an object with a `type`. Any other value that JSON lacks becomes `{"is": its kind, "value": ...}`.
"""

import json
import re
from enum import Enum
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from shunter.json_schema.model_rules import stock

_Node = dict[str, Any]

# What has no bearing on whether a value is accepted.
_IRRELEVANT = frozenset(
    (
        *("metadata", "serialization", "computed_fields", "json_schema_input_schema", "serialization_exclude_if"),
        *("cls", "generic_origin", "post_init", "slots", "default", "default_factory", "default_factory_takes_data"),
    )
)


@lru_cache(maxsize=64)
def rules_of(model: type[BaseModel]) -> str:
    """The model's rules as JSON text, for `check.faults`. Its JSON Schema must have been made, which completes it."""
    exporter = _Exporter(model)
    schema = exporter.value(dict(model.__pydantic_core_schema__))
    rules = {
        "schema": schema,
        "config": exporter.config,
        "enums": exporter.enums,
        "left_out": list(dict.fromkeys(exporter.left_out)),
    }
    return json.dumps(rules, separators=(",", ":"))


class _NotData(Exception):
    """A value that only the caller's process can have."""


class _Exporter:
    """Where the caller's code decides, the rules accept anything, so that they never refuse what the model takes."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        self.config: Any = None
        """The model's own settings, which also hold for the definitions that its fields share."""
        self.enums: dict[str, Any] = {}
        """Each enum's name, base type and values, by an id."""
        self.left_out: list[str] = []
        """The name of the code behind each check that the rules lack."""

    def value(self, value: Any) -> Any:
        """Any part of a core schema, as JSON."""
        if isinstance(value, Enum):
            return {"is": "member", "value": [self._enum_id(type(value)), self.value(value.value)]}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, tuple):
            return {"is": "tuple", "value": self.value(list(value))}
        if isinstance(value, dict) and isinstance(value.get("type"), str):
            return self._node(value)
        if isinstance(value, dict):
            return {"is": "dict", "value": [self.value(list(pair)) for pair in value.items()]}
        if isinstance(value, re.Pattern):
            return {"is": "pattern", "value": self.value([value.pattern, value.flags])}
        for name, kind in stock.CONSTANT_TYPES.items():
            if isinstance(value, kind):
                return {"is": name, "value": to_jsonable_python(value, fallback=str)}
        raise _NotData(type(value).__name__)

    def _enum_id(self, enum: type[Enum]) -> str:
        enum_id = str(id(enum))
        if enum_id not in self.enums:
            base = next((name for name, kind in stock.ENUM_BASES.items() if issubclass(enum, kind)), None)
            members = self.value({name: member.value for name, member in enum.__members__.items()})
            self.enums[enum_id] = {"name": enum.__name__, "base": base, "members": members}
        return enum_id

    def _node(self, node: _Node) -> _Node:
        try:
            exported = self._by_type(node)
        except _NotData as error:
            exported = self._anything(str(error))
        if "ref" not in node:
            return exported
        if exported.get("ref", node["ref"]) != node["ref"]:  # it gave way to a node that has a name of its own
            exported = {"type": "chain", "steps": [exported]}
        return exported | {"ref": node["ref"]}

    def _by_type(self, node: _Node) -> _Node:
        match node["type"]:
            case "function-before" | "function-after" | "function-wrap" | "function-plain":
                return self._function(node)
            case "model" | "dataclass" | "named-tuple":
                return self._instance(node)
            case "json-or-python":
                return self._node(node["json_schema"])
            case "call":  # a named tuple, in earlier releases of pydantic
                return self._node(node["arguments_schema"])
            case "chain":
                return self._chain(node)
            case "set" | "frozenset":
                return self._set(node)
            case "generator":  # it would check its items only as they are read
                return self._copy(node, type="list")
            case "default" if "default" in node or "default_factory" in node:
                return self._copy(node, default=None, validate_default=False)
            case "enum" if "missing" in node:
                return self._anything(f"{node['cls'].__name__}._missing_")
            case "tagged-union" if callable(node["discriminator"]):
                self._leave_out(stock.name_of(node["discriminator"]))
                return {"type": "union", "choices": self.value(list(node["choices"].values()))}
            case "is-instance" if stock.name_of(node["cls"]) == "collections.abc.Hashable":
                return {"type": "union", "choices": [{"type": kind} for kind in ("str", "int", "float", "none")]}
            case "is-instance" | "is-subclass":
                return self._anything(node["cls"].__name__)
        return self._copy(node)

    def _copy(self, node: _Node, **exported: Any) -> _Node:
        """The node, with the parts that are given as they are, and the rest exported."""
        rest = {key: part for key, part in node.items() if key not in _IRRELEVANT and key not in exported}
        return {key: self.value(part) for key, part in rest.items()} | exported

    def _leave_out(self, name: str) -> None:
        self.left_out.append(".".join(name.replace(".<locals>", "").split(".")[-2:]))

    def _anything(self, left_out: str) -> _Node:
        self._leave_out(left_out)
        return {"type": "any"}

    def _node_and_wholeness(self, node: _Node) -> tuple[_Node, bool]:
        """Also tells whether nothing was left out of it. If something was, the value that it gives is not known."""
        before = len(self.left_out)
        return self._node(node), len(self.left_out) == before

    def _function(self, node: _Node) -> _Node:
        function = node["function"]["function"]
        keywords = {}
        if isinstance(function, partial):
            keywords = function.keywords
            function = function.func
        name = stock.name_of(function)
        if name.startswith(stock.CONVERSIONS):
            return self._node(node["schema"])
        if name not in stock.FUNCTIONS:
            if node["type"] != "function-after":  # it sees the value first, and may mend it
                return self._anything(name)
            self._leave_out(name)
            return self._node(node["schema"])

        call = {"is": "function", "value": [name, self.value(keywords)]}
        exported = {"type": node["type"], "function": {"type": node["function"]["type"], "function": call}}
        if "schema" not in node:
            return exported
        inner, is_whole = self._node_and_wholeness(node["schema"])
        if not is_whole:
            return inner
        return exported | {"schema": inner}

    def _instance(self, node: _Node) -> _Node:
        cls = node["cls"]
        if node.get("custom_init"):
            return self._anything(f"{cls.__name__}.__init__")
        if node.get("post_init"):
            hook = getattr(cls, "model_post_init", None) or cls.__post_init__
            if not hook.__module__.startswith("pydantic."):  # pydantic's own only sets private attributes
                self._leave_out(stock.name_of(hook))
        if cls is self._model:
            self.config = self.value(node.get("config"))
        if node["type"] == "named-tuple":
            return self._copy(node, cls={"is": "named-tuple", "value": [cls.__name__, cls._fields]})
        return self._copy(node, cls={"is": "class", "value": [cls.__name__, cls.__hash__ is not None]})

    def _chain(self, node: _Node) -> _Node:
        steps = []
        for step in node["steps"]:
            exported, is_whole = self._node_and_wholeness(step)
            steps.append(exported)
            if not is_whole:
                break
        return {"type": "chain", "steps": steps}

    def _set(self, node: _Node) -> _Node:
        items, is_whole = self._node_and_wholeness(node.get("items_schema", {"type": "any"}))
        # It may be the caller's code that makes an item hashable.
        return self._copy(node, items_schema=items, type=node["type"] if is_whole else "list")
