"""What is known of an attempt before it ends. It is stored as it changes, so a lost worker does not take it along."""

import json
import threading
from typing import Any

from pydantic_core import to_jsonable_python

from shunter.store.worker_side.leases import Lease, Leases


class AttemptProgress:
    """Fields of `Attempt`, such as its usage so far. Any thread may set them, and another ships them."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        """By their names in `Attempt`."""
        self._shipped: dict[str, Any] = {}
        self._shipping = threading.Lock()  # so that older values never overtake newer ones

    def update(self, **fields: Any) -> None:
        """Sets fields. It never waits."""
        self.fields.update(fields)

    def ship(self, leases: Leases, lease: Lease, event: str = "", detail: str = "") -> None:
        """Stores the fields if they have changed. With `event`, it also adds a line to the job's history."""
        with self._shipping:
            fields = {name: value for name, value in self.fields.copy().items() if value is not None}
            if fields != self._shipped or event:
                leases.note_progress(lease, json.dumps(to_jsonable_python(fields)), event, detail)
                self._shipped = fields
