"""Every lasting worker with `[notify]` takes turns at looking at the findings, and at sending what is owed."""

import random
from collections.abc import Sequence

import structlog
from pydantic import Field

from shunter.client.findings import RECENT
from shunter.client.sync import Client
from shunter.errors import JobNotFound
from shunter.model.batch import Batch
from shunter.model.record import StoredRecord
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.batches import BatchEnd
from shunter.store.connection import retry_while_unavailable
from shunter.store.notifications import Notifications
from shunter_worker.notifications.batches import EndedBatches, gather
from shunter_worker.notifications.incidents import Incident, review
from shunter_worker.notifications.messages import Message, compose
from shunter_worker.notifications.receivers import SEND_SECONDS, Receiver
from shunter_worker.notifications.troubles import troubles
from shunter_worker.redaction import Redactor

log = structlog.get_logger()

_LOOK_SECONDS = 2  # for the whole fleet, however many workers it has
_BATCHES_PER_LOOK = 200
_LONGEST_WAIT_SECONDS = 60


class _Memory(StoredRecord):
    """What each look leaves for the next, which another worker may take."""

    incidents: dict[str, Incident] = Field(default={})
    batches: EndedBatches = EndedBatches()


class Notifier:
    """Looking only fills the outboxes, so a receiver that is down delays neither it nor the other receivers."""

    def __init__(self, settings: Settings, store: Store, receivers: Sequence[Receiver], redactor: Redactor) -> None:
        self._settings = settings
        self._client = Client(store.url, settings=settings)
        self._batches = store.batches
        self._notifications = Notifications(store.database)
        self._receiver_ids = [receiver.id for receiver in receivers]
        self._redactor = redactor
        self._batch_ends: dict[str, BatchEnd] = {}

    def close(self) -> None:
        """What is still owed stays in the store, for any worker."""
        self._client.close()

    def look(self) -> None:
        """If it is this worker's turn, compares the findings and the batches with what the fleet has told."""
        look = self._notifications.start_look(self._receiver_ids, _LOOK_SECONDS)
        if look is None:
            return
        memory = _Memory.model_validate_json(look.memory)
        found = troubles(self._client.findings(), self._client.workers())
        incidents, notices = review(memory.incidents, found, look.at, self._settings.notify.settle_seconds)

        ended = self._ended_batches()
        # Older ones ended before the fleet had any receiver.
        recent = [batch for batch in ended if self._client.ids(limit=1, batch=batch.id, ended_since=RECENT)]
        batches, batch_notices = gather(memory.batches, recent, look.at)
        notices += batch_notices

        message = None
        if notices:
            message = compose(notices, look.at, self._settings.dashboard_url, self._redactor.mask_all).model_dump_json()
        remembered = _Memory(incidents=incidents, batches=batches).model_dump_json()
        self._notifications.record(look, remembered, message, [batch.id for batch in ended])

    def deliver(self, receiver: Receiver) -> bool:
        """Tries the receiver's oldest message, if it is due, and says whether it was delivered. None is given up."""
        owed = self._notifications.claim(receiver.id, SEND_SECONDS + self._settings.lease_seconds)
        if owed is None:
            return False
        message = Message.model_validate_json(owed.json)
        error = receiver.send(message)
        wait_seconds = min(2 ** (owed.tries - 1), _LONGEST_WAIT_SECONDS)
        retry_while_unavailable(lambda: self._notifications.settle(owed, error, wait_seconds), SEND_SECONDS)
        if error:
            log.warning("notification_retrying", receiver=receiver.id, error=error, seconds=wait_seconds)
            return False
        log.info("notification_sent", receiver=receiver.id, title=message.title)
        return True

    def _ended_batches(self) -> list[Batch]:
        """Of very many, each look takes a sample, so that its cost is bounded and none is passed over for long."""
        ids = self._batches.unnoticed()
        self._batch_ends = {id: self._batch_ends.get(id) or BatchEnd(self._batches, id) for id in ids}
        ended = []
        for batch_id in random.sample(ids, min(len(ids), _BATCHES_PER_LOOK)):
            try:
                batch = self._batch_ends[batch_id].look()
            except JobNotFound:  # its jobs were removed
                continue
            if batch:
                ended.append(batch)
        return ended
