"""The online estimate when a load is picked up. tests/graph shows that the graph's is the same."""

from nextstate_benchmarks.suites.identify import payload

MASS = 2.0


def test_a_load_is_weighed_in_about_a_second(iiwa):
    gap = payload.pick_up_gap(iiwa, 0, MASS, delayed=False)
    seconds, *errors = payload.settling(
        *payload._estimates_in_process(iiwa, gap, 0, trained=False), MASS
    )
    assert seconds < 1.2, errors
