"""Where names go in a plot, so that none covers another. Lengths are in points."""

import numpy as np

from natlab.publish.canvas import LINE

DISTANCES = np.array([6, 11, 17, 24, 33, 44, 58, 75])
ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
DOT = 2.5  # the room around a point


def stacked(wanted: list[float], low: float, high: float) -> list[float]:
    """Heights near those wanted, in their order, and at least a line apart."""
    order, steps = np.argsort(wanted, kind="stable"), LINE * np.arange(len(wanted))
    slack = np.array(wanted)[order] - steps
    # Half of each crowd moves up, and half down.
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    heights = np.empty(len(wanted))
    heights[order] = slack.clip(low, high - steps[-1]) + steps
    return list(heights)


def _meet(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:  # [..., 4], [n, 4] -> [..., n]
    left, bottom, right, top = (boxes[..., side, None] for side in range(4))
    across = (left < others[:, 2]) & (right > others[:, 0])
    return across & (bottom < others[:, 3]) & (top > others[:, 1])


def _around(points: np.ndarray, room: float) -> np.ndarray:  # [..., 2] -> [..., 4]
    return np.concatenate([points - room, points + room], -1)


def beside(
    spots: np.ndarray,  # [point, 2]
    widths: list[float],  # of the names of the first points
    frame: np.ndarray,  # [4] left, bottom, right and top, as in every box
    line: np.ndarray,  # [corner, 2] that names keep off, if they can
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each name, its box, and the end of the line that ties it to its point."""
    directions = np.tile(np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1), (len(DISTANCES), 1))
    distances = DISTANCES.repeat(len(ANGLES))  # [place]
    along = np.linspace(0.1, 1, 16)[:, None]
    crowding = _meet(_around(spots[: len(widths)], 15), _around(spots, 0)).sum(1)
    ties = _around(np.linspace(line[:-1], line[1:], 40).reshape(-1, 2), 0.5)
    placed, found = np.empty((0, 4)), {}
    for at in np.argsort(-crowding, kind="stable"):
        ends = spots[at] + distances[:, None] * directions  # [place, 2]
        half = np.array([widths[at] + 2, LINE]) / 2
        sideways = abs(directions[:, :1]) > 0.1
        centres = ends + half * np.sign(directions) * np.where(sideways, [1, 0], [0, 1])
        boxes = np.concatenate([centres - half, centres + half], 1)  # [place, 4]
        others = np.delete(spots, at, 0)
        outside = (boxes[:, :2] < frame[:2]).any(1) | (boxes[:, 2:] > frame[2:]).any(1)
        cost = (
            distances
            + 3 * abs(directions[:, 1])
            + 1e4 * outside
            + 1e3 * _meet(boxes, np.concatenate([placed, _around(spots, DOT)])).sum(1)
            + 60 * _meet(boxes, ties).any(1)
            + 6 * _meet(boxes, _around(others, 3 * DOT)).sum(1)
        )
        # Only for the likeliest places: what would the tie run through?
        likely = cost.argsort(kind="stable")[:32]
        boxes, ends = boxes[likely], ends[likely]
        paths = _around(spots[at] + along * (ends - spots[at])[:, None], 0.5)  # [place, step, 4]
        best = np.argmin(
            cost[likely]
            + 60 * _meet(paths, placed).any(1).sum(1)
            + 12 * _meet(paths, _around(others, DOT)).any(1).sum(1)
            + 10 * _meet(paths, ties).any((1, 2))
        )
        placed, ties = np.vstack([placed, boxes[best]]), np.vstack([ties, paths[best]])
        found[at] = boxes[best], ends[best]
    return [found[at] for at in range(len(widths))]
