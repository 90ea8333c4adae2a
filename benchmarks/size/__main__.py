"""Prints each figure beside its target, and exits with 1 if one is missed."""

import argparse
import sys

from benchmarks.size import measures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.size", description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000, help="how many jobs of real size to run (at least 50)")
    jobs = parser.parse_args().jobs
    if jobs < measures.LISTED:
        parser.error(f"--jobs must be at least {measures.LISTED}")

    figures = [*measures.real_size_jobs(jobs), measures.api_memory()]
    for figure in figures:
        verdict = "ok" if figure.met else "MISSED"
        print(f"{figure.name:<62}{figure.value:>10,.1f} {figure.unit:<5} at most {figure.target:,g}: {verdict}")
    return int(not all(figure.met for figure in figures))


sys.exit(main())
