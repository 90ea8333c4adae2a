"""Whom a schema was written for."""

from typing import Literal

Dialect = Literal["ecma", "pydantic"]
"""A plain JSON Schema, whose patterns are ECMA-262, or a pydantic model's, whose patterns are for pydantic's engine."""
