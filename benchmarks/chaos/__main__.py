import argparse
import io
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.chaos.run import run


def _table(title: str, rows: Mapping[str, int]) -> None:
    print(f"\n{title}")
    for name, count in sorted(rows.items()):
        print(f"  {count:>7,}  {name}")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description="Run jobs through random faults.")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--slots", type=int, default=12, help="of each worker")
    parser.add_argument("--pause-seconds", type=float, default=2, help="between faults")
    parser.add_argument(
        "--lease-seconds", type=int, default=3, help="faults last up to 2.5 leases; raise it under load"
    )
    parser.add_argument("--keep", action="store_true", help="keep the ledger and the logs of a clean run too")
    options = vars(parser.parse_args())
    keep = options.pop("keep")
    if min(options["jobs"], options["workers"], options["slots"], options["lease_seconds"]) < 1:
        parser.error("--jobs, --workers, --slots and --lease-seconds must be at least 1")

    folder = Path(tempfile.mkdtemp(prefix="shunter-chaos-"))
    with redirect_stdout(io.StringIO()):  # the fleet prints its workers' logs as it closes
        report = run(folder, **options)
    audit = report.audit
    print(f"{options['jobs']:,} jobs, seed {options['seed']}, {report.seconds:.0f} s")
    _table("Faults", report.faults)
    _table("Outcomes", audit.outcomes)
    _table("Seen", {**audit.seen, "runs lost by an untouched worker": report.unprovoked_losses})
    _table("Runs repeated because of a fault", audit.repeated)
    _table("Violations", {" ".join((kind, *names[:5])): len(names) for kind, names in audit.violations.items()})
    print("\nClean" if audit.clean else "\nNOT CLEAN")
    if keep or not audit.clean:
        print(f"The ledger and the workers' logs are in {folder}")
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return 0 if audit.clean else 1


if __name__ == "__main__":
    sys.exit(main())
