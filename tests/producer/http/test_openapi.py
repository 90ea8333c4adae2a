import json
import subprocess
import sys
from contextlib import suppress

from shunter import Conflict, JobNotFound
from tests.support.agents import ECHO, agent
from tests.support.api import caller, serve
from tests.support.waiting import until

TOKEN = "made-up-token"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(fleet):
    fleet.configure(backends={"echo": agent(ECHO)}, api_token=TOKEN)
    server, report = serve(fleet), fleet.folder / "schemathesis.txt"
    fleet.client.submit("something to list")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--phases", "coverage,fuzzing", "--max-examples", "10"]
    command += ["--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"]
    command += ["--request-timeout", "120"]

    made = set()  # it also purges, so they may be gone by the end

    def finished():
        """Schemathesis also waits for the jobs that it makes, and follows their events, so they must end."""
        for job_id in fleet.client.ids(state="queued") + fleet.client.ids(state="waiting"):
            made.add(job_id)
            with suppress(JobNotFound, Conflict):
                fleet.client.cancel(job_id)
        return run.poll() is not None

    with report.open("w") as output:
        run = subprocess.Popen(command, cwd=fleet.folder, env=fleet.env, stdout=output, stderr=output)
    try:
        until(finished, 560, every=0.1)
    finally:
        run.kill()
    assert run.wait() == 0, report.read_text()[-8000:]
    assert len(made) > 1
    with caller(server, TOKEN) as api:
        assert api.get("/v1/jobs?limit=1000").status_code == 200  # whatever was stored can be given back
        document = api.get("/openapi.json").json()
        assert api.get("/docs").status_code == 404
    assert all(path.startswith("/v1/") or path in ("/healthz", "/livez", "/metrics") for path in document["paths"])
    assert "HTTPValidationError" not in json.dumps(document)
