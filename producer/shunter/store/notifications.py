"""What the fleet has told its operators, and the messages that it still owes them. All of it works in a full Redis.

The hash `notify`:
    look_at        when a worker may next look at the findings
    version        how many looks have been recorded; a message has the number of the look that made it
    memory         the JSON that each look leaves for the next

The hash `notify:receiver:ID`, while that receiver's oldest message is being tried:
    tries          how many tries have begun
    try_at         when the next may begin
    error          why the latest one failed
    failing_since  when the first one failed
"""

from collections.abc import Sequence
from dataclasses import dataclass

from shunter.store.database import Database


@dataclass(frozen=True)
class Look:
    """One worker's turn to compare the findings with what has been told."""

    at: float
    """The time on Redis's clock."""
    version: str
    """Of all the looks that start from one version, only one is recorded."""
    memory: str
    """The JSON that the last recorded look left."""


@dataclass(frozen=True)
class OwedMessage:
    """One try at sending one message to one receiver."""

    receiver_id: str
    number: str
    """Its place in the order of all messages."""
    json: str
    tries: int
    """This one included."""


@dataclass(frozen=True)
class FailingReceiver:
    """A receiver whose latest try failed."""

    id: str
    error: str
    seconds: float
    """For how long it has been failing."""
    owed: int
    """How many messages wait for it."""


class Notifications:
    """Receivers are known here only by an id, since their URLs are secrets."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def start_look(self, receiver_ids: Sequence[str], every_seconds: float) -> Look | None:
        """Says that these receivers are in use. Returns a look if the fleet's next one is due."""
        reply = self._database.run("notify_look", every_seconds, *receiver_ids)
        if not reply:
            return None
        at, version, memory = reply
        return Look(float(at), version, memory)

    def record(self, look: Look, memory: str, message: str | None, batch_ids: Sequence[str] = ()) -> bool:
        """In one step: keeps the memory, owes every receiver the message, and takes the batches out of `unnoticed`.

        Does nothing, and returns false, if another look was recorded first.
        """
        return bool(self._database.run("notify_record", look.version, memory, message or "", *batch_ids))

    def claim(self, receiver_id: str, lease_seconds: float) -> OwedMessage | None:
        """Takes a receiver's oldest message, if it is due. Unless it is settled in time, it falls due again."""
        reply = self._database.run("notify_claim", receiver_id, lease_seconds)
        if not reply:
            return None
        entry, tries = reply
        number, _, json = entry.partition(":")
        return OwedMessage(receiver_id, number, json, tries)

    def settle(self, message: OwedMessage, error: str | None, again_in_seconds: float) -> None:
        """With no error, the message was delivered. Otherwise it stays first in line."""
        self._database.run("notify_settle", message.receiver_id, message.number, error or "", again_in_seconds)

    def failing(self) -> list[FailingReceiver]:
        """Those of the live workers' receivers that cannot be reached."""
        rows = self._database.run("notify_failing")
        return [FailingReceiver(id, error, float(seconds), owed) for id, error, seconds, owed in rows]
