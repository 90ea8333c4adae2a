"""Why a publication was not made."""

from shunter.errors import ShunterError


class PublishFailed(ShunterError):
    """Trying again will not help until a person has changed something."""

    code = "publish_failed"


class TryLater(ShunterError):
    """The forge is down or busy."""

    code = "publish_later"

    def __init__(self, message: str, *, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds
        """How long the forge asked to be left alone; 0 if it did not say."""
