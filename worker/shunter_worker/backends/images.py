"""The images among a job's files, which are sent with the prompt so that the model sees them unasked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# The formats that all three providers take, by how their files begin.
_SIGNATURES = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF.{4}WEBP"}
# The strictest provider's limits. It refuses the whole request past them, and counts an image's size in base64.
_MOST_SENT = 20
_LARGEST_SENT_BYTES = 3_750_000


@dataclass(frozen=True)
class Image:
    """One of the job's files."""

    path: str
    """Where it is in the agent's folder."""
    format: str
    """The second half of its media type."""
    content: bytes
    """The file itself."""


def images_among(files: Mapping[str, bytes]) -> tuple[Image, ...]:
    """Those that are images, whatever they are called."""
    images = []
    for path, content in files.items():
        for name, signature in _SIGNATURES.items():
            if re.match(signature, content, re.DOTALL):
                images.append(Image(path, name, content))
    return tuple(images)


def sendable(images: Sequence[Image]) -> tuple[Image, ...]:
    """Those that one request can carry."""
    return tuple(image for image in images if len(image.content) <= _LARGEST_SENT_BYTES)[:_MOST_SENT]


def copies(images: Sequence[Image], folder: Path) -> list[Path]:
    """Writes them under plain names, since the CLIs stumble over commas, spaces and paths that git ignores."""
    paths = []
    for number, image in enumerate(images, 1):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{number}.{image.format}"
        path.write_bytes(image.content)
        paths.append(path)
    return paths
