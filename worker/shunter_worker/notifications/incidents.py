"""When a trouble is worth a message: once when it has lasted, and once when it is surely over. Pure."""

from collections.abc import Mapping, Sequence

from shunter.model.record import StoredRecord
from shunter.text import span
from shunter_worker.notifications.messages import Notice
from shunter_worker.notifications.troubles import Trouble

_RELAPSE_SECONDS = 3600  # a trouble that is back within this time of clearing is flapping
_RELAPSE_FACTOR = 6  # each relapse multiplies the time for which it must then stay away
_REMINDER_SECONDS = 86400


class Incident(StoredRecord):
    """What the fleet remembers of one trouble. Times are on Redis's clock."""

    since: float
    """When it began."""
    gone_since: float | None = None
    """The first look that missed it, if every look has since."""
    told: Notice | None = None
    """The latest that was said of it; null while it has not lasted long enough."""
    told_at: float = 0
    """When that was said."""
    relapses: int = 0
    """How many times in a row it has come back soon after clearing."""
    cleared_at: float | None = None
    """When it was last said to be over."""


def review(
    incidents: Mapping[str, Incident], troubles: Sequence[Trouble], now: float, settle_seconds: float
) -> tuple[dict[str, Incident], list[Notice]]:
    """The incidents after one look at the troubles, and what to tell."""
    keys = {trouble.key for trouble in troubles}
    told = {key for key, incident in incidents.items() if incident.told}
    present = {trouble.key: trouble for trouble in troubles if trouble.key in told or trouble.follows_from not in keys}

    kept = {}
    notices = []
    for key in sorted({*present, *incidents}):
        incident: Incident | None
        if key in present:
            incident, notice = _seen(incidents.get(key), present[key], now, settle_seconds)
        else:
            incident, notice = _missed(incidents[key], now, settle_seconds)
        if incident:
            kept[key] = incident
        if notice:
            notices.append(notice)
    return kept, notices


def _seen(
    incident: Incident | None, trouble: Trouble, now: float, settle_seconds: float
) -> tuple[Incident, Notice | None]:
    notice = trouble.notice
    incident = incident or Incident(since=now)
    if not incident.told and incident.gone_since is not None and now - incident.gone_since > settle_seconds:
        incident = incident.model_copy(update={"since": now})
    incident = incident.model_copy(update={"gone_since": None})

    if incident.told:
        has_worsened = notice.level == "failure" and incident.told.level != "failure"
        # Otherwise one failure that nobody acknowledges would hide those of every later night.
        has_moved_on = now - incident.told_at >= _REMINDER_SECONDS and notice.title != incident.told.title
        if not (has_worsened or has_moved_on):
            return incident, None
    elif now - incident.since < max(settle_seconds, trouble.grace_seconds):
        return incident, None
    elif incident.cleared_at is not None:
        incident = incident.model_copy(update={"relapses": incident.relapses + 1})
    return incident.model_copy(update={"told": notice, "told_at": now}), notice


def _missed(incident: Incident, now: float, settle_seconds: float) -> tuple[Incident | None, Notice | None]:
    gone_since = now if incident.gone_since is None else incident.gone_since
    incident = incident.model_copy(update={"gone_since": gone_since})
    if now - gone_since < _quiet_seconds(incident, settle_seconds):
        return incident, None
    if incident.told:
        detail = f"It lasted {span(gone_since - incident.since)}."
        notice = Notice(level="success", title=f"Cleared: {incident.told.title}", detail=detail)
        return incident.model_copy(update={"told": None, "cleared_at": now}), notice
    if incident.cleared_at is not None and now - incident.cleared_at < _RELAPSE_SECONDS:
        return incident, None
    return None, None


def _quiet_seconds(incident: Incident, settle_seconds: float) -> float:
    """For how long a trouble must stay away to be over."""
    if not incident.told or not incident.relapses:
        return settle_seconds
    lengthened: float = max(settle_seconds, 1) * _RELAPSE_FACTOR ** min(incident.relapses, 10)
    return min(lengthened, _RELAPSE_SECONDS)
