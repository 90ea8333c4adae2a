"""The functions and the types of constants that a model's rules may name. A worker calls no others."""

import ipaddress
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pydantic.types
from pydantic._internal import _validators

CONSTANT_TYPES: dict[str, Any] = {
    kind.__name__: kind for kind in (datetime, date, time, timedelta, Decimal, Fraction, UUID, bytes, complex)
}
"""What a bound, a literal or an enum's value may be, besides plain JSON."""

ENUM_BASES: dict[str, type] = {"str": str, "int": int, "float": float}
"""The types whose values an enum's members may also be."""


def name_of(function: Any) -> str:
    """Such as `pydantic.networks.EmailStr._validate`."""
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', type(function).__name__)}"
    # What `Base64Str` and its like accept depends on their encoder, which may be the caller's own.
    owner = getattr(function, "__self__", None)
    if isinstance(owner, pydantic.EncodedStr | pydantic.EncodedBytes):
        name += f"({name_of(owner.encoder)})"
    return name


_ADDRESSES = [f"IPv{version}{kind}" for version in (4, 6) for kind in ("Address", "Network", "Interface")]
_ENCODERS = (pydantic.types.Base64Encoder, pydantic.types.Base64UrlEncoder)
# Never `import_string`, which would import whatever an agent names.
_VALIDATOR_PREFIXES = (
    *("ip_v", "pattern_", "fraction_validator", "validate_str_is_valid_iana_tz", "forbid_inf_nan_check"),
    *("greater_than", "less_than", "multiple_of", "min_length", "max_length", "max_digits", "decimal_places"),
)
_TYPES_WITH_VALIDATE = ("EmailStr", "NameEmail", "IPvAnyAddress", "IPvAnyInterface", "IPvAnyNetwork", "ByteSize")
_CALLED_AS_THEY_ARE: list[Any] = [
    *(function for name, function in vars(_validators).items() if name.startswith(_VALIDATOR_PREFIXES)),
    *(getattr(pydantic, name)._validate for name in _TYPES_WITH_VALIDATE),
    *(getattr(ipaddress, name) for name in _ADDRESSES),
    *(pydantic.EncodedStr(encoder).decode_str for encoder in _ENCODERS),
    *(pydantic.EncodedBytes(encoder).decode for encoder in _ENCODERS),
    pydantic.types.PaymentCardNumber.validate,
    pydantic.SecretStr,
    pydantic.SecretBytes,
]


def _url_as_text(value: Any, validate: Callable[[Any], Any]) -> str:
    """A limit on a URL's length applies to its normal form."""
    return str(validate(value))


_GENERATOR = "pydantic._internal._generate_schema.GenerateSchema"
_IN_SCHEMA_HOOK = "__get_pydantic_core_schema__.<locals>"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name_of(function): function for function in _CALLED_AS_THEY_ARE},
    # These are closures, which cannot be imported, so each has a stand-in.
    f"pydantic.networks._BaseUrl.{_IN_SCHEMA_HOOK}.wrap_val": _url_as_text,
    f"pydantic.networks._BaseMultiHostUrl.{_IN_SCHEMA_HOOK}.wrap_val": _url_as_text,
    f"{_GENERATOR}._path_schema.<locals>.path_validator": PurePath,
}
"""The validators of pydantic's own types, by `name_of`."""

CONVERSIONS = (
    "collections.",
    "operator.attrgetter",  # for `use_enum_values`
    f"{_GENERATOR}._enum_schema.",
    f"pydantic.types.Secret.{_IN_SCHEMA_HOOK}.",
    "pydantic._internal._validators.defaultdict_validator",
    "pydantic._internal._validators.deque_validator",
    "pydantic._internal._known_annotated_metadata.apply_known_metadata.<locals>._apply_constraint_with",
)
"""How the names start of the functions that refuse nothing, and only put a checked value into its class."""
