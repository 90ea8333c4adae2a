"""What Celery needs of a Redis ACL, beyond what the store does."""

from collections.abc import Iterable

from shunter.store import access
from shunter.store.database import Database
from shunter_worker.broker.exchanges import control_exchange, event_exchange


def require_queues(database: Database, queues: Iterable[str]) -> None:
    """Raises, naming what is forbidden, unless a worker could take jobs from these queues and record them."""
    commands = ["PING"]
    for queue in queues:
        lane = f"shunter.{queue}"
        commands += [f"BRPOP {lane} 0", f"LLEN {lane}", f"SADD _kombu.binding.{lane} 0"]
    access.require(database, commands)


def refused_for_control(database: Database) -> list[str]:
    """What the ACL forbids of remote control and task events. Jobs run without them, but Flower does not."""
    number = database.redis.connection_pool.connection_kwargs.get("db", 0)
    control = f"/{number}.{control_exchange}.pidbox"
    events = f"/{number}.{event_exchange}/*"
    commands = [f"PSUBSCRIBE {channel}" for channel in (control, events)]
    commands += [f"PUBLISH {channel} 0" for channel in (control, events)]
    commands.append(f"LPUSH 0.reply.{control_exchange}.pidbox 0")
    return access.refused(database, commands)
