"""The demo's stand-in for an agent. It calls no model: it acts out the step that its attempt's number selects."""

import os
import re
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    steps = sys.argv[1:]
    attempt = int(os.environ["JOB_ATTEMPT"])
    step = steps[min(attempt, len(steps)) - 1]  # the last step repeats
    prompt = sys.stdin.read()
    time.sleep(0.3)  # long enough to be seen running
    if step == "answer":
        print(f"(scripted answer to: {prompt})")
    elif step == "build":
        feature = re.findall(r"^F\d{3}: (\w+)$", prompt, re.MULTILINE)[0]
        Path(f"{feature.lower()}.py").write_text(f'"""{feature}."""\n')
        print(f"(scripted work on: {feature})")
    elif step == "quota":
        sys.exit("You've hit your usage limit. Try again in 3 hours.")
    elif step == "logged-out":
        sys.exit("401 Unauthorized: the login has expired. Please log in again.")
