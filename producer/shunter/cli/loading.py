"""Loading a function by name, so that a command pays only for the modules that it uses."""

import ast
import gc
import importlib
import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


def load(target: str) -> Callable[..., Any]:
    """Imports what "module:name" names."""
    module_name, _, name = target.partition(":")
    gc.disable()  # imports make many objects and little garbage, so collecting would only add a sixth to their time
    try:
        found: Callable[..., Any] = getattr(importlib.import_module(module_name), name)
    finally:
        gc.freeze()  # what is loaded stays, so no later collection need walk it, not even those at exit
        gc.enable()
    return found


def docstring_of(target: str) -> str | None:
    """The docstring of the function that "module:name" names, read from its source without importing it."""
    module_name, _, name = target.partition(":")
    for statement in _syntax_tree(module_name).body:
        if isinstance(statement, ast.FunctionDef) and statement.name == name:
            return ast.get_docstring(statement)
    return None


@cache
def _syntax_tree(module_name: str) -> ast.Module:
    spec = importlib.util.find_spec(module_name)
    assert spec
    assert spec.origin
    return ast.parse(Path(spec.origin).read_bytes())
