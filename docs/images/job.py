"""Regenerates job.png. From the project's root: `.ci/sealed .venv/bin/python -m docs.images.job`.

A real worker runs the pinned codex and claude. Their models are mock APIs, whose replies are written here.
"""

import tempfile
from pathlib import Path

from docs.images.dashboard import photograph
from tests.support.api import serve
from tests.support.fleet import Fleet
from tests.support.mock_apis import claude, codex
from tests.support.real_clis import claude_backend, codex_backend
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo

PROMPT = "Invoices that end in half a cent are rounded down. Round them up, and add a test."
INVOICE = '''\
from decimal import Decimal

CENT = Decimal("0.01")


def total(amounts: list[Decimal]) -> Decimal:
    """What the customer pays."""
    return sum(amounts, Decimal()).quantize(CENT)
'''
TESTS = """\
from decimal import Decimal
from unittest import TestCase

from invoice import total


class Totals(TestCase):
    def test_amounts_are_added(self):
        self.assertEqual(total([Decimal("1.10"), Decimal("2")]), Decimal("3.10"))
"""
FILES = {"invoice.py": INVOICE, "test_invoice.py": TESTS, ".gitignore": "__pycache__/\n"}
NEW_TEST = """
    def test_half_a_cent_is_rounded_up(self):
        self.assertEqual(total([Decimal("0.125")]), Decimal("0.13"))
"""
ANSWER = """\
`quantize` rounds halves to the **even** cent by default, so 0.125 became 0.12.

- `total` now rounds halves up.
- A new test covers it, and both tests pass.
"""
VERIFY = "python3 -m unittest -q"
USAGE = {"input_tokens": 9000, "output_tokens": 300}


def _edit(path, old, new):
    return claude.tool("Edit", {"file_path": path, "old_string": old, "new_string": new}, **USAGE)


CODEX = [codex.shell("grep -n quantize *.py"), codex.out_of_quota()]
CLAUDE = [
    claude.tool("Read", {"file_path": "invoice.py"}, **USAGE),
    _edit("invoice.py", "import Decimal", "import ROUND_HALF_UP, Decimal"),
    _edit("invoice.py", "quantize(CENT)", "quantize(CENT, rounding=ROUND_HALF_UP)"),
    claude.tool("Read", {"file_path": "test_invoice.py"}, **USAGE),
    _edit("test_invoice.py", '"3.10"))\n', '"3.10"))\n' + NEW_TEST),
    claude.tool("Bash", {"command": VERIFY}, **USAGE),
    claude.text(ANSWER, **USAGE),
]


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer() as redis,
        Fleet(Path(folder, "fleet"), redis, tools=["python3"]) as fleet,
        codex.MockOpenAI(CODEX) as openai,
        claude.MockAnthropic(CLAUDE) as anthropic,
    ):
        source = make_repo(Path(folder, "billing"), FILES)
        fleet.start(
            backends={"codex": codex_backend(openai, folder), "claude": claude_backend(anthropic, folder)},
            repos={"billing": {"url": str(source), "verify": VERIFY.split()}},
        )
        job = fleet.run(PROMPT, repo="billing", require_changes=True, tags=["nightly"])
        assert job.state == "succeeded", job.error
        photograph(fleet, f"{serve(fleet).url}/jobs/{job.id}", Path(__file__).with_suffix(".png"))


if __name__ == "__main__":
    main()
