"""The whole way, with real parts: the pinned CLIs in the sandbox, on mock APIs, and a real Gitea."""

import json
import re
import threading

from tests.support.fleet import categories
from tests.support.gitea import gitea
from tests.support.lost_workers import lose
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import BACKENDS, SHELL
from tests.support.resuming import sandbox_settings
from tests.support.trackers import PRD, feature, plan

FEATURES = [
    feature(1, name="Stamps", description="STEP-stamps"),
    feature(2, name="Cards", description="STEP-cards"),
    feature(3, name="Redeeming", description="STEP-redeem", dependencies=["F001", "F002"]),
]
COMMANDS = {"stamps": "echo stamps > stamps.txt", "cards": "echo cards > cards.txt", "redeem": "cat *.txt > redeem.md"}
APPROVAL = json.dumps({"approved": True, "summary": "It does what was asked.", "objections": []})


class Author:
    """Runs a feature's command, then answers. The first time that the last feature gets so far, it stalls."""

    def __init__(self):
        self.stalled = threading.Event()

    def __call__(self, request):
        text = json.dumps(request)
        step = re.search(r"STEP-(\w+)", text)[1]
        if "finished-step" not in text:
            return SHELL["claude"](f"{COMMANDS[step]}; echo FINISHED-STEP | tr A-Z a-z")
        if step == "redeem" and not self.stalled.is_set():
            self.stalled.set()
            return claude.text("Half a sen", fault="stall")
        return claude.text(f"Built {step}.")


def test_a_prd_becomes_one_reviewed_pull_request_through_a_spent_quota_and_a_killed_worker(fleet, tmp_path):
    author = Author()
    with (
        gitea() as server,
        codex.MockOpenAI([codex.say(json.dumps(plan(*FEATURES))), codex.out_of_quota()]) as openai,
        claude.MockAnthropic([author]) as anthropic,
        gemini.MockGemini([gemini.text(APPROVAL)]) as google,
    ):
        project = server.project(tmp_path / "clone", {"PRD.md": PRD})
        apis = {"codex": openai, "claude": anthropic, "gemini": google}
        fleet.env["FORGE_TOKEN"] = server.token
        worker = fleet.start(
            backends={name: BACKENDS[name](api, fleet.folder) for name, api in apis.items()},
            chain=["codex", "claude"],
            repos={"cafe": project.settings(verify=["sh", "-c", "test $PWD = /workspace && ls *.txt"])},
            **sandbox_settings(fleet, "bubblewrap"),
        )
        planned = fleet.cli("tracker", project.clone / "PRD.md", "--repo", project.clone)
        assert planned.returncode == 0, planned.stderr

        tracker = project.clone / ".aprd" / "tracker.json"
        command = fleet.spawn("build", tracker, "--repo", "cafe", "--review-chain", "gemini", "--publish", "pr")
        assert author.stalled.wait(240), command.text
        lose(fleet, worker)
        fleet.worker()
        assert command.popen.wait(240) == 0, command.text

        build = fleet.client.get_build(fleet.client.batches()[0].id)
        jobs = [fleet.client.get(each.job_id) for each in build.features]
        assert ("codex", "quota") in categories(jobs[0]) + categories(jobs[1])
        assert categories(jobs[2]) == [("claude", "worker_lost"), ("claude", None), ("gemini", None)]
        assert [[verdict.approved for verdict in job.verdicts] for job in jobs] == [[True]] * 3
        assert [attempt.without_agent for attempt in build.job.attempts] == [True]
        assert [each["status"] for each in json.loads(tracker.read_text())["features"]] == ["completed"] * 3

        [pull] = project.call("GET", "/pulls?state=all")
        assert (pull["title"], pull["html_url"] in command.text) == ("Build 3 features of PRD.md", True)
        assert pull["body"].count("approved the patch") == 3
        project.check_out(pull["head"]["label"])
        subjects = project.git("log", "--reverse", "--format=%s", "main..HEAD").splitlines()
        assert subjects == ["F001: Stamps", "F002: Cards", "F003: Redeeming"]
        assert (project.clone / "redeem.md").read_text() == "cards\nstamps\n"
