"""Cutting long logs down to what a fit needs."""

import numpy as np

from nextstate.logs.log import Segment

_PIECES = 40


def excerpts(segments: list[Segment], ticks: int) -> list[Segment]:
    """About so many ticks: the liveliest piece from each part of the logs, or all if they fit."""
    if sum(len(each.time) for each in segments) <= ticks:
        return segments
    length = ticks // _PIECES
    pieces = [s[at : at + length] for s in segments for at in range(0, len(s.time), length)]
    travel = np.array([np.ptp(piece.position, axis=0).sum() for piece in pieces])
    typical = np.mean([len(piece.time) for piece in pieces])
    parts = np.array_split(np.arange(len(pieces)), min(round(ticks / typical), len(pieces)))
    return [pieces[part[travel[part].argmax()]] for part in parts]
