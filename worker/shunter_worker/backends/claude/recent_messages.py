"""The messages that claude has printed and not yet written to its transcript, which it does only every 100 ms or so."""

import json
from collections import deque
from collections.abc import Iterator, Sequence

from shunter_worker.backends.reading.value import Value

_MOST_MESSAGES = 32  # each call of a tool has two
_MESSAGE_BYTES = 128 * 1024  # a larger one, such as an image, is not kept: a save waits for claude to write it


class RecentMessages:
    """The latest of the main conversation. One thread adds them, and any may read them."""

    def __init__(self) -> None:
        self._messages: deque[Value] = deque(maxlen=_MOST_MESSAGES)

    def note(self, event: Value, size_bytes: int) -> None:
        """Takes any event of the stream."""
        if event["parent_tool_use_id"]:  # a sub-agent has a transcript of its own
            return
        is_break = event["subtype"].text == "compact_boundary" or event["error"] or event["aborted"]
        if is_break or size_bytes > _MESSAGE_BYTES:
            self._messages.clear()  # what comes next does not simply follow on from these
        elif event["type"].text in ("assistant", "user") and event["uuid"].text:
            self._messages.append(event)

    def missing_from(self, transcript: bytes) -> str | None:
        """The lines that would bring the transcript up to the latest tool's result. None if it has none of these."""
        missing: list[Value] = []
        for message in reversed(self._messages.copy()):
            place = transcript.rfind(f'"uuid":{json.dumps(message["uuid"].text)}'.encode())
            if place >= 0:
                return "".join(_lines(missing, after=_latest_entry(transcript, place)))
            if missing or _is_result(message):
                missing.insert(0, message)
        return None


def _latest_entry(transcript: bytes, place: int) -> Value:
    """The end of the conversation, which is in the line at that place or a later one: claude adds notes of its own."""
    lines = transcript[transcript.rfind(b"\n", 0, place) + 1 :].splitlines()
    entries = map(Value.parse, reversed(lines))
    return next((entry for entry in entries if entry["uuid"].text and not entry["isSidechain"]), Value())


def _is_result(event: Value) -> bool:
    return any(block["type"].text == "tool_result" for block in event["message"]["content"])


def _lines(messages: Sequence[Value], after: Value) -> Iterator[str]:
    of_session = {key: after[key].raw for key in ("sessionId", "cwd", "version", "userType", "isSidechain")}
    parent = after
    for message in messages:
        own = {key: message[key].raw for key in ("type", "message", "uuid", "timestamp")}
        entry = {"parentUuid": parent["uuid"].text, **own, **of_session}
        # Spelt as claude does, since paths, secrets and signatures are looked for in a session's bytes.
        line = json.dumps(entry, ensure_ascii=False, separators=(",", ":"))
        yield line.encode(errors="backslashreplace").decode() + "\n"
        parent = message
