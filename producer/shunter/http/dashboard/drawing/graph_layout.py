"""Where a graph's nodes stand, and the lines between them. Pure.

The page's policy allows no inline style. So the nodes are cards of one size on a grid, and the lines are drawn behind
them, in the units of static/graph.css, where 16 make a rem.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from shunter.model.graph import Node

_CARD_WIDTH = 264
_CARD_HEIGHT = 108
_STAGE_GAP = 48
_NEIGHBOUR_GAP = 16
_STAGES_ACROSS = 4  # as many as fit the page's width
_ARROW_LENGTH = 7


class Place(NamedTuple):
    """A cell of the grid."""

    stage: int
    """A node's stage is the one after the last of those that it comes after."""
    position: int
    """Among the nodes of that stage."""


class Edge(NamedTuple):
    """A line from a job to one that comes after it."""

    source: Node
    target: Node
    path: str
    """As SVG's `d` takes it."""


@dataclass(frozen=True)
class Layout:
    """One page of a graph, ready to draw."""

    stages: list[list[Node]]
    across: bool
    """Whether the stages go from left to right. A deep graph goes down instead, the way that a page scrolls."""
    edges: list[Edge]
    """Without those that other lines imply."""
    width: int
    height: int


@dataclass(frozen=True)
class _Grid:
    across: bool
    card_length: int
    """A card's size in the direction in which the stages follow each other."""
    card_breadth: int
    """Its size in the other."""

    def start_of(self, stage: int) -> int:
        return stage * (self.card_length + _STAGE_GAP)

    def side_of(self, position: int) -> int:
        return position * (self.card_breadth + _NEIGHBOUR_GAP)

    def point(self, along: int, aside: int) -> tuple[int, int]:
        if self.across:
            return along, aside
        return aside, along


def lay_out(nodes: Sequence[Node]) -> Layout:
    """Each node must stand after those that it comes after."""
    stages, places = _arranged(nodes)
    widest = max(map(len, stages), default=0)
    if len(stages) <= max(_STAGES_ACROSS, widest):
        grid = _Grid(across=True, card_length=_CARD_WIDTH, card_breadth=_CARD_HEIGHT)
    else:
        grid = _Grid(across=False, card_length=_CARD_HEIGHT, card_breadth=_CARD_WIDTH)

    by_id = {node.job.id: node for node in nodes}
    edges = [
        Edge(by_id[source], by_id[target], _path(grid, places[source], places[target]))
        for source, target in _direct_links(nodes)
    ]
    width, height = grid.point(grid.start_of(len(stages)) - _STAGE_GAP, grid.side_of(widest))
    return Layout(stages, grid.across, edges, width, height)


def _arranged(nodes: Sequence[Node]) -> tuple[list[list[Node]], Mapping[str, Place]]:
    stages: list[list[Node]] = []
    stage_of: dict[str, int] = {}
    for node in nodes:
        stage = max((stage_of[job_id] + 1 for job_id in node.after), default=0)
        stage_of[node.job.id] = stage
        if stage == len(stages):
            stages.append([])
        stages[stage].append(node)

    places: dict[str, Place] = {}
    for stage, members in enumerate(stages):
        if stage:  # near what it comes after, so that few lines cross
            members.sort(key=lambda node: fmean(places[job_id].position for job_id in node.after))
        places |= {node.job.id: Place(stage, position) for position, node in enumerate(members)}
    return stages, places


def _direct_links(nodes: Sequence[Node]) -> list[tuple[str, str]]:
    """A build's last job comes after every feature, and a line from each would hide the rest."""
    ancestors: dict[str, set[str]] = {}
    links = []
    for node in nodes:
        implied = {earlier for job_id in node.after for earlier in ancestors[job_id]}
        links += [(job_id, node.job.id) for job_id in node.after if job_id not in implied]
        ancestors[node.job.id] = implied.union(node.after)
    return links


def _path(grid: _Grid, source: Place, target: Place) -> str:
    """A line that skips stages runs in the gap beside their cards, so that it seems to touch none of them."""
    start = grid.start_of(source.stage) + grid.card_length
    start_side = grid.side_of(source.position) + grid.card_breadth // 2
    end = grid.start_of(target.stage) - _ARROW_LENGTH
    end_side = grid.side_of(target.position) + grid.card_breadth // 2

    def at(along: int, aside: int) -> str:
        return "{},{}".format(*grid.point(along, aside))

    def curve(along: int, aside: int, to_along: int, to_aside: int) -> str:
        middle = (along + to_along) // 2
        return f"C{at(middle, aside)} {at(middle, to_aside)} {at(to_along, to_aside)}"

    if target.stage == source.stage + 1:
        return f"M{at(start, start_side)} {curve(start, start_side, end, end_side)}"
    lane = grid.side_of(max(source.position, 1)) - _NEIGHBOUR_GAP // 2
    lane_end = grid.start_of(target.stage) - _STAGE_GAP
    into_lane = curve(start, start_side, start + _STAGE_GAP, lane)
    return f"M{at(start, start_side)} {into_lane} L{at(lane_end, lane)} {curve(lane_end, lane, end, end_side)}"
