"""The targets, and the chart."""

from benchmarks.speed.measures import OUTAGE_LIMIT_SECONDS

TITLES = {
    "slots": "500 one-second jobs on 50 slots (jobs/s, more is better)",
    "instant": "Instant jobs on 4 slots (jobs/s, more is better)",
    "latency": "Submit to result, p50 (ms, less is better)",
    "memory": "Worker memory, 200 agents running (MB, less is better)",
    "batch": "Batch submit (jobs/s, more is better)",
    "outage": "1,000 jobs, a quota outage and a kill (s, less is better)",
}


def verdicts(name, figures):
    """Yields (what, value, whether it meets its target)."""
    ours = figures.get("Shunter")
    if name == "slots":
        yield "share of the bare pool, at least 0.97", (ratio := ours / figures["BarePool"]), ratio >= 0.97
    elif name == "instant":
        yield "times RQ, at least 1.5", (ratio := ours / figures["RQ"]), ratio >= 1.5
        yield "times Celery, at least 1", (ratio := ours / figures["Celery"]), ratio >= 1
    elif name == "latency":
        yield "times RQ, at most 1", (ratio := ours / figures["RQ"]), ratio <= 1
    elif name == "memory":
        yield "MB, at most 400", ours, ours <= 400
    elif name == "batch":
        yield "times Celery, at least 1", (ratio := ours / figures["Celery"]), ratio >= 1
    elif name == "scale":
        yield from ((f"{call}, at most 1.5", ratio, ratio <= 1.5) for call, ratio in figures.items())
    elif name == "quota":
        yield "times the healthy time, at most 1.15", (ratio := figures["spent"] / figures["healthy"]), ratio <= 1.15
        yield "calls to the spent backend, at most 8", figures["calls"], figures["calls"] <= 8
    elif name in ("run", "help"):
        ratio = ours / figures["Release"]
        yield "times the release's time, at most 0.5", ratio, ratio <= 0.5
    elif name == "outage":
        best_peer = min(_bar(figure)[0] for system, figure in figures.items() if system != "Shunter")
        yield "seconds, ahead of every peer", ours["seconds"], _bar(ours)[0] < best_peer


def _bar(figure):
    if not isinstance(figure, dict):
        return figure, f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"
    if figure["unfinished"]:
        return OUTAGE_LIMIT_SECONDS, f"{figure['unfinished']} left at {OUTAGE_LIMIT_SECONDS} s"
    return _bar(figure["seconds"])


def draw(results, path):
    from matplotlib.figure import Figure

    names = [name for name in TITLES if name in results]
    rows = (len(names) + 1) // 2
    chart = Figure(figsize=(11, 2.2 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = chart.add_subplot(rows, 2, place)
        lengths, labels = zip(*map(_bar, results[name].values()), strict=True)
        systems = [system.replace("BarePool", "Bare pool") for system in results[name]]
        colours = ["#1f6feb" if system == "Shunter" else "#b6bec8" for system in systems]
        axes.bar_label(axes.barh(systems, lengths, color=colours), labels, padding=4, fontsize=9)
        axes.set_title(TITLES[name], loc="left", fontsize=10)
        axes.set(xticks=[], xlim=(0, max(lengths) * 1.3))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    chart.savefig(path, dpi=100)
