"""A scripted agent that can be resumed: it speaks claude's stream, and keeps a session where claude would.

Each action of a plan is a line of shell, which it runs as a tool, or `{"search": QUERY}`, `{"fail": MESSAGE}` or
`{"say": ANSWER}`. `{"steps": SHELL, "count": N}` runs the steps from 1 to N that its history lacks, each with `STEP`
and `FIRST_STEP` set. A step prints a line that starts with "step ", or else the error with which the run is to fail.
Its usual answer is JSON: its `prompt`, the `history` that it found, its `session`, and the `files` in its folder.
"""

import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

TOKENS_A_CALL = 110


def resumable_agent(*plans, **settings):
    """A `[backends.NAME]` table. It follows the plan that has the number of the job's attempt; the last repeats."""
    return {"type": "claude", "command": [sys.executable, "-IS", __file__, json.dumps(plans)], **settings}


class _Run:
    def __init__(self, arguments):
        self.is_resumed = "--resume" in arguments
        self.id = arguments[arguments.index("--resume") + 1] if self.is_resumed else str(uuid.uuid4())
        project = Path.home() / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", os.getcwd())
        project.mkdir(parents=True, exist_ok=True)
        self.transcript = project / f"{self.id}.jsonl"

    def emit(self, type, **fields):
        print(json.dumps({"type": type, "session_id": self.id, **fields}), flush=True)

    def record(self, text):
        with self.transcript.open("a") as file:
            file.write(json.dumps(text) + "\n")

    def reply(self, block):
        usage = {"input_tokens": 100, "output_tokens": 10}
        self.emit("assistant", message={"id": uuid.uuid4().hex, "content": [block], "usage": usage})

    def run_tool(self, command, **variables):
        call_id = uuid.uuid4().hex
        self.reply({"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}})
        env = os.environ | {"TRANSCRIPT": str(self.transcript)} | variables
        output = subprocess.run(["sh", "-c", command], env=env, stdout=subprocess.PIPE, text=True).stdout
        self.record(output.strip())
        self.emit("user", message={"content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]})
        return output

    def run_steps(self, command, count, history):
        first = sum(line.startswith("step ") for line in history) + 1
        for number in range(first, count + 1):
            output = self.run_tool(command, STEP=str(number), FIRST_STEP=str(first))
            if not output.startswith("step "):
                self.fail(output)

    def search(self, query):
        self.reply({"type": "tool_use", "id": "search", "name": "WebSearch", "input": {"query": query}})
        self.record("found")
        self.emit("user", message={"content": [{"type": "tool_result", "tool_use_id": "search", "content": "found"}]})

    def fail(self, message):
        self.emit("result", subtype="error_during_execution", is_error=True, errors=[message])
        sys.exit(1)

    def follow(self, plan):
        history = []
        if self.is_resumed:
            if "REFUSES_TO_RESUME" in os.environ:
                self.fail(os.environ["REFUSES_TO_RESUME"])
            if not self.transcript.exists():
                self.fail(f"No conversation found with session ID: {self.id}")
            history = [json.loads(line) for line in self.transcript.read_text().splitlines()]
        prompt = sys.stdin.read()
        self.emit("system", subtype="init")
        self.record(prompt)
        answer = None
        for action in plan:
            if isinstance(action, str):
                self.run_tool(action)
            elif "steps" in action:
                self.run_steps(action["steps"], action["count"], history)
            elif "search" in action:
                self.search(action["search"])
            elif "fail" in action:
                self.fail(action["fail"])
            else:
                answer = action["say"]
        files = sorted(name for name in os.listdir() if name != ".git")
        answer = answer or json.dumps({"prompt": prompt, "history": history, "session": self.id, "files": files})
        self.reply({"type": "text", "text": answer})
        self.emit("result", subtype="success", result=answer)


if __name__ == "__main__":
    _plans = json.loads(sys.argv[1])
    _Run(sys.argv[2:]).follow(_plans[min(int(os.environ["JOB_ATTEMPT"]), len(_plans)) - 1])
