"""Reading what a later release stored.

Calling services upgrade long after the workers do, so a stored record may hold a value that this release has never
heard of. Such a value is carried as it is. Input stays strict: only fields marked `OrUnknown` take one.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema


class OpenEnum(StrEnum):
    """An enumeration to which a later release may add. Calling the class still refuses an unknown value."""

    @classmethod
    def from_stored(cls, value: str) -> Self:
        """The member with this value, or else a stand-in that prints, compares and serialises as the value."""
        try:
            return cls(value)
        except ValueError:
            stand_in = str.__new__(cls, value)
            stand_in._name_ = value.upper()
            stand_in._value_ = value
            return stand_in

    @property
    def known(self) -> bool:
        """False for a value that only a later release knows."""
        return self in list(type(self))

    def __reduce_ex__(self, protocol: object) -> tuple[Callable[[str], Self], tuple[str]]:
        # By default, unpickling calls the class, which would refuse a stand-in.
        return type(self).from_stored, (self.value,)


class OrUnknown:
    """Lets a field of a `Literal` or an `OpenEnum` hold any other string too: `Annotated[State, OrUnknown]`."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        unknown: CoreSchema = core_schema.str_schema()
        if isinstance(source, type) and issubclass(source, OpenEnum):
            unknown = core_schema.no_info_after_validator_function(source.from_stored, unknown)
        return core_schema.union_schema([handler(source), unknown], mode="left_to_right")
