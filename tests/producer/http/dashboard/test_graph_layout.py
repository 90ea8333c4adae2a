import random
from types import SimpleNamespace

import pytest

from shunter.http.dashboard.drawing.graph_layout import lay_out


def layout_of(after):
    return lay_out([SimpleNamespace(job=SimpleNamespace(id=name), after=tuple(after[name])) for name in after])


def names(layout):
    return ["".join(node.job.id for node in stage) for stage in layout.stages]


def lines(layout):
    return {(edge.source.job.id, edge.target.job.id) for edge in layout.edges}


@pytest.mark.parametrize(
    ("after", "stages", "across"),
    [
        ({}, [], True),
        ({"a": ""}, ["a"], True),
        ({"a": "", "b": "a", "c": "a", "d": "bc"}, ["a", "bc", "d"], True),
        ({"a": "", "b": "", "c": "b", "d": "a"}, ["ab", "dc"], True),
        ({"a": "", "b": "a", "c": "b", "d": "c", "e": "d"}, ["a", "b", "c", "d", "e"], False),
    ],
)
def test_a_job_stands_in_the_stage_after_its_inputs_and_near_them_and_a_deep_graph_goes_down(after, stages, across):
    layout = layout_of(after)
    assert (names(layout), layout.across) == (stages, across)


def reachable(links):
    found = set(links)
    for _ in range(4):
        found |= {(first, last) for first, middle in found for other, last in found if middle == other}
    return found


@pytest.mark.parametrize("seed", range(5))
def test_the_lines_imply_every_link_and_none_is_implied_by_the_others(seed):
    chance = random.Random(seed)
    jobs = "abcdefghijkl"
    after = {job: [other for other in jobs[:place] if chance.random() < 0.3] for place, job in enumerate(jobs)}
    drawn = lines(layout_of(after))

    assert reachable(drawn) == reachable({(source, job) for job in jobs for source in after[job]})
    assert all(line not in reachable(drawn - {line}) for line in drawn)
