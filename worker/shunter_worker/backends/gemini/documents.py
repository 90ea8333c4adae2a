"""gemini's other output format: one JSON document, which may stand amid banner lines and logs."""

import json
import re
from itertools import islice

from shunter_worker.backends.reading.value import Value

_OBJECT_START = re.compile(r'^[^\n{]{0,80}(?P<brace>\{)\s{0,20}(?:"|\Z)', re.MULTILINE)
_MOST_STARTS = 50  # each may cost a pass over the whole text
_UNFINISHED_TOKEN = re.compile(r"[\w.\\-]{0,6}")


def find_document(text: str) -> Value:
    """The object that holds a response or an error, else the first object, else whatever JSON the text is."""
    objects = _outermost_objects(text)
    for found in objects:
        if found["response"].raw is not None or found["error"]:
            return found
    if objects:
        return objects[0]
    return Value.parse(text)


def find_error_document(stderr: str) -> Value:
    """The report of a failure, which ends stderr. Any response in it is dropped, as stderr never holds an answer."""
    last_object_start = stderr.rfind("\n{") + 1
    for found in reversed(_outermost_objects(stderr[last_object_start:])):
        if found["error"]["type"].text:
            return Value({**found.raw, "response": None})
    return Value()


def is_cut_off(text: str) -> bool:
    """Whether the text is sound JSON up to its end, and only lacks the rest."""
    start = _OBJECT_START.search(text)
    if not start:
        return False
    body = text[start.start("brace") :].rstrip()
    try:
        json.loads(body, strict=False)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or bool(_UNFINISHED_TOKEN.fullmatch(body[error.pos :]))
    except (ValueError, RecursionError):
        pass
    return False


def _outermost_objects(text: str) -> list[Value]:
    found = []
    read_to = 0
    for start in islice(_OBJECT_START.finditer(text), _MOST_STARTS):
        is_indented = start[0][0].isspace()  # so it is a part of a larger object
        if is_indented or start.start("brace") < read_to:
            continue
        try:
            value, read_to = json.JSONDecoder(strict=False).raw_decode(text, start.start("brace"))
        except (ValueError, RecursionError):
            continue
        found.append(Value(value))
    return found
