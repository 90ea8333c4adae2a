"""Sorts support tickets with an agent, and leaves to a person whatever the agent cannot do in time."""

import sys
from typing import Literal

from pydantic import BaseModel

from shunter import Client

_PROMPT = "Say which team should take this support ticket, and whether it is urgent.\n\n<ticket>\n{text}\n</ticket>"


class Routing(BaseModel):
    """Where a ticket goes."""

    team: Literal["billing", "engineering", "support"]
    urgent: bool


BY_HAND = Routing(team="support", urgent=False)


def route(client: Client, ticket_id: int, text: str, timeout: float = 120) -> Routing:
    """Safe to call again for the same ticket: the key makes that the same job, which is paid for once."""
    job = client.submit(_PROMPT.format(text=text), schema=Routing, idempotency_key=f"tickets:{ticket_id}")
    try:
        job = client.wait(job.id, timeout)
    except TimeoutError:
        job = client.cancel(job.id, by="tickets")
    if job.result is None:
        return BY_HAND
    return job.result.parse(Routing)


if __name__ == "__main__":
    with Client() as fleet:
        print(route(fleet, int(sys.argv[1]), sys.argv[2]).model_dump_json())
