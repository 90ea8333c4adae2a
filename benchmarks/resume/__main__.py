"""Prints each figure beside its target, and exits with 1 if one is missed."""

import argparse
import sys

from benchmarks.resume import faults, kill, overhead

MEASURES = {"kill": kill.measure, "faults": faults.measure, "overhead": overhead.measure}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.resume", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    is_missed = False
    for name in parser.parse_args().only:
        for figure in MEASURES[name]():
            print(figure, flush=True)
            is_missed |= not figure.met
    return int(is_missed)


sys.exit(main())
