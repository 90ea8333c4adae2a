import argparse
import json

from benchmarks.speed import __doc__ as description
from benchmarks.speed.measures import MEASURES
from benchmarks.speed.report import TITLES, draw, verdicts

parser = argparse.ArgumentParser(description=description)
parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
parser.add_argument("--chart", default="speed.png", help="where to draw the chart")
arguments = parser.parse_args()

results = {}
for name in arguments.only:
    results[name] = MEASURES[name]()
    rounded = json.loads(json.dumps(results[name]), parse_float=lambda text: round(float(text), 2))
    print(f"{name}: {json.dumps(rounded)}", flush=True)
    for what, value, met in verdicts(name, results[name]):
        print(f"  {'met   ' if met else 'MISSED'} {value:.3g} {what}", flush=True)
if results.keys() & TITLES.keys():
    draw(results, arguments.chart)
