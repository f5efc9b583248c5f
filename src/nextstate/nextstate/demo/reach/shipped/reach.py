"""Takes the pointer's tip to a point just over the duck's head."""

from collections.abc import Callable, Sequence

HEIGHT = 0.209  # m: 7 cm above the middle of a duck that stands on the table


def make() -> Callable[[Sequence[float]], list[float]]:
    """The policy sees where the duck is, and gives where the tip should be.

    One camera judges distance worst, so the height comes from the table's.
    """
    return lambda duck: [duck[0], duck[1], HEIGHT]
