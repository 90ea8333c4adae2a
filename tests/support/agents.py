"""Scripted agents: `[backends.NAME]` tables that run a line of shell."""

ANSWER = "echo ok"
ECHO = "cat"
NOTHING = "true"
HANG = "exec sleep 600"


def fails(message, code=1):
    return f"echo '{message}' >&2; exit {code}"


QUOTA = fails("You have hit your usage limit. Try again in 3 hours.")
LOGGED_OUT = fails("401 Unauthorized: invalid API key")
OVERLOADED = fails("API Error: 529 Overloaded")
REFUSED = fails("Output blocked by content filtering policy")


def agent(*steps, **settings):
    """Runs the step that has the number of the job's attempt; the last step repeats."""
    cases = "".join(f"{number}) {step}\n;; " for number, step in enumerate(steps[:-1], 1))
    script = f"case $JOB_ATTEMPT in {cases}*) {steps[-1]}\n;; esac" if cases else steps[0]
    return {"type": "command", "command": ["sh", "-c", script], **settings}


def held_until(gate, then=ANSWER):
    """A step that goes on only once the test has created the file `gate`."""
    return f"until [ -e '{gate}' ]; do sleep 0.05; done; {then}"
