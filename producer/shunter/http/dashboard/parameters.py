"""Checked values from a page's address."""

import re
from collections.abc import Collection

from shunter.errors import InvalidInput, unknown_name
from shunter.http.dashboard.endpoint import PageRequest
from shunter.text import preview


def asked_number(request: PageRequest, name: str = "page") -> int | None:
    """A number from 1 up in the address, if it is there."""
    given = request.fields.get(name)
    if given is None:
        return None
    if not re.fullmatch("[1-9][0-9]{0,8}", given):
        raise InvalidInput(f"The {name} must be a number from 1 up, not '{preview(given, 40)}'")
    return int(given)


def asked_choice(request: PageRequest, name: str, choices: Collection[str], default: str) -> str:
    """The one of the choices that the address names, or else the default."""
    chosen = request.fields.get(name, default)
    if chosen not in choices:
        raise unknown_name(name, chosen, choices)
    return chosen
