"""What a worker accepts for a pydantic model parses, and what it refuses does not."""

import collections
import dataclasses
import enum
import ipaddress
import json
import re
from collections.abc import Hashable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic as p
import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from shunter.json_schema.model_rules.check import gaps
from shunter.json_schema.vetting import schema_of
from shunter.model.job import Result
from shunter.settings.limits import Limits
from shunter.submission.answer_schema import schema_fields
from shunter_worker.extract import Rejected, extract, find_valid

UUID_1 = "c232ab00-9414-11ec-b3c8-9f6bdeced846"
UUID_4 = "919108f7-52d1-4320-9bac-f847db4148a8"


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Cat(BaseModel):
    kind: Literal[Colour.RED]
    home: p.HttpUrl = Field(alias="Home")


class Dog(BaseModel, frozen=True, use_enum_values=True):
    colour: Colour = Colour.RED
    kind: Literal["dog"]
    price: Decimal = Field(default_factory=Decimal)
    _seen: int = 0


class Tree(BaseModel):
    type: Decimal
    metadata: list["Tree"] = []


class Strict(BaseModel, strict=True):
    at: datetime
    pair: tuple[int, Colour]
    ids: set[UUID]


class Pair(NamedTuple):
    price: Decimal


class Priced(TypedDict):
    price: Decimal


@dataclasses.dataclass(slots=True)
class Item:
    price: Decimal


def limited(kind, **limits):
    return Annotated[kind, Field(**limits)]


STRICT = {"at": "2030-01-01T00:00:00Z", "pair": [1, "red"], "ids": [UUID_4]}
# A type, a value that it takes, and one that it refuses.
CASES = [
    (p.HttpUrl, "https://example.com/é", "N/A"),
    (p.AnyUrl, "mailto:a@example.com", "example.com"),
    (p.FileUrl, "file:///a", "https://example.com"),
    (limited(p.HttpUrl, max_length=19), "http://example.com", "https://example.com"),
    (p.PostgresDsn, "postgres://u@a:1,b:2/db", "mysql://a/db"),
    (p.RedisDsn, "redis://a", "http://a"),
    (Decimal, "19.99", "$19.99"),
    (p.condecimal(max_digits=4, decimal_places=2), 19.99, 1.999),
    (p.condecimal(gt=Decimal("0.5")), "0.6", "0.5"),
    (dict[int, str], {"-1": "a"}, {"one": "a"}),
    (dict[float, str], {"1.5": "a"}, {"x": "a"}),
    (dict[bool, str], {"true": "a"}, {"maybe": "a"}),
    (dict[Level, str], {"1": "a"}, {"2": "a"}),
    (dict[UUID, str], {UUID_4: "a"}, {"x": "a"}),
    (dict[date, str], {"2030-01-01": "a"}, {"2030-02-30": "a"}),
    (dict[p.constr(pattern="^a"), int], {"ab": 1}, {"b": 1}),
    (p.AwareDatetime, "2030-01-01T00:00:00Z", "2030-01-01T00:00:00"),
    (p.NaiveDatetime, "2030-01-01T00:00:00", "2030-01-01T00:00:00Z"),
    (p.PastDatetime, "2000-01-01T00:00:00Z", "2999-01-01T00:00:00Z"),
    (p.FutureDate, "2999-01-01", "2000-01-01"),
    (p.condate(ge=date(2030, 1, 1)), "2030-01-01", "2029-12-31"),
    (datetime, "2030-01-01T00:00:00Z", "2030-W01-1T00:00:00"),
    (time, "09:30", "9 am"),
    (limited(timedelta, le=timedelta(days=1)), "PT2H", "P2D"),
    (p.UUID4, UUID_4, UUID_1),
    (ipaddress.IPv4Network, "10.0.0.0/8", "10.0.0.1/8"),
    (ipaddress.IPv6Interface, "::1/64", "x"),
    (p.IPvAnyAddress, "::1", "localhost"),
    (p.IPvAnyNetwork, "::/0", "x"),
    (p.EmailStr, "a@example.com", "a@b"),
    (p.NameEmail, "Ann <a@example.com>", "Ann"),
    (Path, "a/b", 1),
    (re.Pattern, "a+", "("),
    (Fraction, "1/3", "1/0"),
    (limited(Fraction, gt=Fraction(1, 3)), "1/2", "1/4"),
    (complex, "1+2j", "i"),
    (p.conbytes(max_length=2), "é", "éé"),
    (p.Base64Bytes, "aGk=", "a"),
    (p.Base64UrlStr, "aGk=", "_w=="),
    (p.Json[list[int]], "[1]", '["a"]'),
    (p.ByteSize, "1.5 GiB", "3 cats"),
    (p.PaymentCardNumber, "4242424242424242", "4242424242424241"),
    (ZoneInfo, "Europe/Paris", "Europe"),
    (limited(p.SecretStr, min_length=2), "ab", "a"),
    (p.Secret[Decimal], "1", "x"),
    (p.StrictInt, 1, 1.0),
    (int, 10**40, 1e40),
    (p.FiniteFloat, 1.5, 10**400),
    (p.constr(strip_whitespace=True, min_length=2), "ab", " a "),
    (p.constr(pattern=r"^\w+$"), "café", "cafe\n"),
    (p.constr(pattern=r"^\pL[[:digit:]]$"), "é1", "11"),
    (p.constr(pattern=re.compile(r"^(?!b)\w$")), "é", "b"),
    (p.conset(Decimal, min_length=2), ["1", "2"], ["1", "1.0"]),
    (frozenset[Dog], [{"kind": "dog"}], [{"kind": "dog", "price": "x"}]),
    (tuple[int, Decimal], [1, "1"], [1, "x"]),
    (Sequence[Decimal], ["1"], ["x"]),
    (collections.deque[Decimal], ["1"], ["x"]),
    (collections.defaultdict[int, int], {"1": 1}, {"x": 1}),
    (collections.Counter[int], {"1": 1}, {"x": 1}),
    (Hashable, True, [1]),
    (Pair, ["1"], ["x"]),
    (Priced, {"price": "1"}, {"price": "x"}),
    (Item, {"price": "1"}, {"price": "x"}),
    (Decimal | p.HttpUrl | None, "https://example.com", "x"),
    (limited(Cat | Dog, discriminator="kind"), {"kind": "red", "Home": "http://a"}, {"kind": "red", "Home": "x"}),
    (Tree, {"type": "1", "metadata": [{"type": "2"}]}, {"type": "1", "metadata": [{"type": "x"}]}),
    (Strict, STRICT, STRICT | {"pair": [1.0, "red"]}),
    (p.RootModel[list[Decimal]], ["1"], ["x"]),
]


def stored(model):
    """The schema and the rules, as a worker reads them."""
    fields = json.loads(json.dumps(schema_fields(schema_of(model), model, Limits())))
    return fields["json_schema"], fields["pydantic_rules"]


def model_of(kind):
    return p.create_model("Answer", field=(kind, ...))


def parse(data, model):
    return Result(text="", data=data, backend="any").parse(model)


@pytest.mark.filterwarnings("ignore:The `PaymentCardNumber` class is deprecated")
@pytest.mark.parametrize(("kind", "good", "bad"), CASES, ids=lambda value: str(value)[:30])
def test_a_stock_type_takes_on_the_worker_what_it_takes_in_parse(kind, good, bad):
    model = model_of(kind)
    schema, rules = stored(model)
    assert gaps(rules) == []
    assert isinstance(parse(find_valid(json.dumps({"field": good}), schema, rules), model), model)
    with pytest.raises((p.ValidationError, ZeroDivisionError)):
        parse({"field": bad}, model)
    with pytest.raises(Rejected) as rejection:
        find_valid(json.dumps({"field": bad}), schema, rules)
    assert rejection.value.failure.category == "invalid_output"
    assert "- $.field" in rejection.value.feedback


def test_feedback_names_the_place_in_the_answer():
    model = model_of(list[Dog | dict[int, Iterable[p.HttpUrl]]])
    with pytest.raises(Rejected) as rejection:
        extract('{"field": [{"1": ["N/A"]}, {"x": []}]}', *stored(model))
    assert '$.field[0]["1"][0]: Input should be a valid URL' in rejection.value.feedback
    assert "$.field[1].x: this key is not valid" in rejection.value.feedback


def test_the_callers_code_never_runs_on_a_worker_and_is_named_in_a_warning():
    calls = []

    def no_dollar(text):
        calls.append(text)
        return text.lstrip("$")

    class Order(BaseModel):
        price: Annotated[Decimal, p.BeforeValidator(no_dollar)]
        module: p.ImportString
        shop: p.HttpUrl

        @p.model_validator(mode="after")
        def is_open(self):
            calls.append(self)
            return self

    schema, rules = stored(Order)
    answer = {"price": "$1", "module": "no_such_module", "shop": "https://example.com"}
    assert find_valid(json.dumps(answer), schema, rules) == answer
    with pytest.raises(Rejected, match=r"\$\.shop"):
        find_valid(json.dumps(answer | {"shop": "N/A"}), schema, rules)
    [warning] = gaps(rules)
    assert all(name in warning for name in ("Order.is_open", "no_dollar", "import_string"))
    assert calls == []


def test_rules_from_a_pydantic_that_the_worker_lacks_give_a_warning():
    schema, rules = stored(model_of(Decimal))
    rules = rules.replace('"decimal"', '"newer"')
    assert find_valid('{"field": "1"}', schema, rules) == {"field": "1"}
    assert "JSON Schema only" in gaps(rules)[0]
