"""`shunter search`."""

from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.job_flags import job_options
from shunter.cli.options import ROUTING_FLAGS, AsJson, including, read_stdin
from shunter.cli.session import open_session
from shunter.text import preview

Query = Annotated[str | None, typer.Argument(metavar="QUERY", help="Read from standard input if absent or `-`.")]


@including(job_options, only=(*ROUTING_FLAGS, "schema"))
def search(query: Query = None, as_json: AsJson = False, *, options: dict[str, Any]) -> None:
    """Search the web, with gemini unless a chain is given, and print the answer and its sources."""
    if query is None or query == "-":
        query = read_stdin("query")
    with open_session() as session:
        job = session.client.search(query, **options)
        # On a shared Redis, others may be waiting for this very job, so Ctrl-C leaves it alone.
        [job] = session.wait([job], cancel=session.embedded)
    views.conclude(job, as_json=as_json)
    if as_json or job.result is None:
        return
    # With a schema, standard output holds the JSON alone, so that a program can read it.
    write = output.say if job.json_schema is None else output.note
    if job.result.sources:
        write("\nSources", "bold")
    for number, source in enumerate(job.result.sources, 1):
        write(f"[{number}] {preview(source.title)}: {preview(source.url, 4096)}", "")
    if job.result.session_id:
        write(f"\nSession: {job.result.session_id}", "dim")
