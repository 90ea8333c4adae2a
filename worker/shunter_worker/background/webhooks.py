"""Delivers webhooks, at least once, signed as Standard Webhooks describes."""

import asyncio
import base64
import functools
import random
import ssl
import threading
import time
from dataclasses import dataclass

import structlog
from pydantic_core import to_json

from shunter.errors import InvalidInput, InvalidSettings, StoreUnavailable
from shunter.model import clock
from shunter.settings.messages import WebhookSettings
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.worker_side.outbox import DueWebhook, Outbox
from shunter.submission.webhook_hosts import check_webhook
from shunter.text import preview
from shunter_worker.redaction import Redactor

log = structlog.get_logger()

_MOST_THREADS_PER_RECEIVER = 16
_MOST_THREADS = 256
_LONGEST_WAIT_SECONDS = 3600
_SHORTEST_KEY_BYTES = 16
_CLOSING_SECONDS = 3
_RECORD_PATIENCE_SECONDS = 30
_HTTP_GONE = 410  # the receiver asks never to be called again


@dataclass(frozen=True)
class Fault:
    """Why one try at a delivery failed."""

    message: str
    """Shown on the job, as its webhook's last error."""
    status: int | None = None
    """The receiver's HTTP status, if it answered."""
    retry_after_seconds: float = 0
    """The wait that the receiver asked for."""


def signing_key(settings: WebhookSettings) -> bytes:
    """The key in `webhooks.secret`. Empty if this worker allows no host, and so signs nothing."""
    if not settings.allowed_hosts:
        return b""
    secret = settings.secret.get_secret_value() if settings.secret else ""
    unpadded = secret.strip().removeprefix("whsec_").rstrip("=")
    padding = "=" * (-len(unpadded) % 4)
    try:
        key = base64.b64decode(unpadded + padding, validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise InvalidSettings(
            f"webhooks.allowed_hosts needs webhooks.secret: whsec_ and at least {_SHORTEST_KEY_BYTES} bytes in base64",
            hint='Make one with: export SHUNTER_WEBHOOKS__SECRET="whsec_$(openssl rand -base64 32)"',
        )
    return key


def next_try_seconds(fault: Fault, tries: int, settings: WebhookSettings, chance: float) -> float | None:
    """The wait before the next try; None means give up.

    `chance`, from 0 to 1, spreads out the tries that failed together.
    """
    if tries >= settings.attempts or fault.status == _HTTP_GONE:
        return None
    backoff = settings.backoff_seconds * 2.0 ** (tries - 1) * (1 + chance / 5)
    wanted = max(backoff, fault.retry_after_seconds)
    longest = max(_LONGEST_WAIT_SECONDS, settings.backoff_seconds)
    return min(wanted, longest)


class WebhookSender:
    """Delivers what the outbox owes. Each delivery has a thread, and takes no slot from the agents."""

    def __init__(self, settings: Settings, store: Store, redactor: Redactor) -> None:
        self._settings = settings.webhooks
        self._key = signing_key(settings.webhooks)
        self._lease_seconds = settings.webhooks.timeout_seconds + settings.lease_seconds
        self._fleet = store.fleet
        self._jobs = store.jobs
        self._outbox = Outbox(store.database)
        self._redactor = redactor
        self._threads: dict[threading.Thread, str] = {}
        """Each one with the origin (scheme, host and port) that it delivers to."""
        self._closing = False

    def dispatch(self) -> None:
        """Starts on what is due, as far as there is room."""
        self._threads = {thread: origin for thread, origin in self._threads.items() if thread.is_alive()}
        for origin in self._outbox.due_origins():
            if self._is_ours(origin):
                self._start_threads(origin)

    def close(self) -> None:
        """Delivers what is due if that is quick. The rest stays in the store, for any worker."""
        self._closing = True
        try:
            self.dispatch()
        except (StoreUnavailable, InvalidSettings):
            return
        give_up_at = time.monotonic() + _CLOSING_SECONDS
        for thread in list(self._threads):
            thread.join(max(0, give_up_at - time.monotonic()))

    def _start_threads(self, origin: str) -> None:
        """A receiver has a limit of its own, so that a slow one cannot hold up the others."""
        room_for_receiver = _MOST_THREADS_PER_RECEIVER - list(self._threads.values()).count(origin)
        room_in_all = _MOST_THREADS - len(self._threads)
        for _ in range(min(room_for_receiver, room_in_all)):
            webhook = self._outbox.claim(origin, self._lease_seconds)
            if webhook is None:
                return
            thread = threading.Thread(target=self._deliver_all, args=[origin, webhook], name="webhook", daemon=True)
            thread.start()
            self._threads[thread] = origin

    def _is_ours(self, origin: str) -> bool:
        """A host that only other workers allow is left to them. If none does, we take it, so that it fails visibly."""
        if not _refusal(origin, self._settings.allowed_hosts):
            return True
        workers, _ = self._fleet.workers()
        return all(_refusal(origin, worker.catalog.webhook_hosts) for worker in workers)

    def _deliver_all(self, origin: str, webhook: DueWebhook | None) -> None:
        """Delivers this webhook, and then the origin's next ones for as long as any are due."""
        try:
            while webhook:
                fault = _refusal(webhook.delivery.url, self._settings.allowed_hosts)
                if fault is None:
                    fault = self._send(webhook)
                self._record(origin, webhook, fault)
                if self._closing:
                    return
                webhook = self._outbox.claim(origin, self._lease_seconds)
        except StoreUnavailable as error:  # the lease brings it back
            log.warning("webhook_not_recorded", receiver=origin, error=error.message)

    def _send(self, webhook: DueWebhook) -> Fault | None:
        from standardwebhooks import Webhook  # like httpx, slow to import, and most workers send nothing

        now = clock.now()  # receivers refuse a timestamp that is minutes off
        try:
            job = self._jobs.whole(webhook.record)
            body = to_json({"type": f"job.{job.state}", "timestamp": job.ended_at, "data": job})
            headers = {
                "content-type": "application/json",
                "user-agent": "shunter",
                "webhook-id": webhook.id,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": Webhook(self._key).sign(webhook.id, now, body.decode()),
            }
            return asyncio.run(_post(webhook.delivery.url, headers, body, self._settings.timeout_seconds))
        except TimeoutError:
            return Fault(f"No answer within {self._settings.timeout_seconds:g} s")
        except Exception as error:  # whatever the cause, the try counts and is shown, so that tries come to an end
            return Fault(preview(self._redactor.mask_all(f"{type(error).__name__}: {error}")).removesuffix(":"))

    def _record(self, origin: str, webhook: DueWebhook, fault: Fault | None) -> None:
        tries = webhook.delivery.attempts
        error = None
        retry_seconds = None
        if fault:
            error = fault.message
            retry_seconds = next_try_seconds(fault, tries, self._settings, random.random())
        settled = retry_while_unavailable(
            lambda: self._outbox.settle(webhook, error, retry_seconds), _RECORD_PATIENCE_SECONDS
        )
        if not settled:
            return  # the delivery has passed to another worker
        context = {"job_id": webhook.job.id, "receiver": origin, "tries": tries}  # the rest of a URL may be a secret
        if fault is None:
            log.info("webhook_delivered", **context)
        elif retry_seconds is None:
            log.error("webhook_failed", **context, error=fault.message)
        else:
            log.warning("webhook_retrying", **context, error=fault.message, seconds=round(retry_seconds, 1))


def _refusal(url: str, allowed_hosts: tuple[str, ...]) -> Fault | None:
    """Why the URL may not be called, if it may not."""
    try:
        check_webhook(url, allowed_hosts)
    except InvalidInput as error:
        return Fault(preview(error.message))
    return None


async def _post(url: str, headers: dict[str, str], body: bytes, seconds: float) -> Fault | None:
    """A coroutine, since only cancellation bounds the whole exchange: httpx's timeouts start again at every byte."""
    import httpx

    async with (
        httpx.AsyncClient(verify=_certificates(), follow_redirects=False, timeout=None) as client,
        asyncio.timeout(seconds),
        client.stream("POST", url, headers=headers, content=body) as response,  # whose body is never read
    ):
        if response.is_success:
            return None
        message = f"HTTP {response.status_code}"
        if response.is_redirect:
            message += " (redirects are not followed)"
        return Fault(message, response.status_code, _stated_seconds(response.headers.get("retry-after", "")))


def _stated_seconds(retry_after: str) -> float:
    """The header may also hold a date, which is treated as no wait."""
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    return 0


@functools.cache
def _certificates() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
