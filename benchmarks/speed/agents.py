"""The scripted agents that every system runs, and the job function of the peers."""

import subprocess

SCRIPTS = {
    "instant": "echo ok",
    "second": "sleep 1; echo ok",
    "spent": "sleep 0.3; echo 'You have hit your usage limit. Try again in 3 hours.' >&2; exit 1",
    "idle": "exec sleep 600",
    "gated": 'read -r name folder; echo "$name" >> "$folder/starts"; read -r _ < "$folder/gate"; echo ok',
}


def run_chain(prompt, chain):
    """The cheapest fallback that a plain queue can have: on any failure the next agent, at once, in the same task."""
    for name in chain:
        done = subprocess.run(["sh", "-c", SCRIPTS[name]], input=prompt, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return done.stdout
    raise RuntimeError(done.stderr)
