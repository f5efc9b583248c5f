import numpy as np

from nextstate.control.backoff import LEAST_BANDWIDTH, Backoff, JitterBudget

PERIOD, NOISE = 0.01, np.full((2, 2), 1e-4)


def watch(ours, directs, seconds=1.0):
    """The back-off after errors on the second of two joints, which are functions of time."""
    backoff = Backoff(("hip", "knee"), PERIOD, 1.0)
    for time in np.arange(0, seconds, PERIOD):
        backoff.judge_errors(np.array([0, ours(time)]), np.array([0.05, directs(time)]), *NOISE)
    return backoff


def test_a_growing_oscillation_loses_the_fast_corrections_and_keeps_the_load():
    def swing(time):
        return 1e-3 * np.exp(6 * time) * np.sin(40 * time)

    backoff = watch(swing, swing, 0.6)
    assert backoff.describe() == "backing off to 0 % of fast corrections: knee oscillates"
    sent = [backoff.apply(10 + 5 * np.sin(40 * PERIOD * np.full(2, k)), 0.0) for k in range(200)]
    assert np.abs(np.array(sent[100:]) - 10).max() < 0.5


def test_a_fast_task_that_direct_would_follow_worse_is_no_oscillation():
    backoff = watch(lambda t: 0.005 * np.sin(15 * t), lambda t: 0.05 * np.sin(15 * t), 4.0)
    assert backoff.describe() == "on"


def test_a_loss_costs_all_corrections_and_they_return_once_it_is_over():
    assert watch(lambda _: 0.2, lambda _: 0.0).restraint.authority == 0
    assert watch(lambda t: 0.2 * (t < 1), lambda _: 0.0, 6.0).restraint.authority == 1


def test_jitter_costs_bandwidth_only_beyond_directs():
    rng = np.random.default_rng(0)
    for factor, share in [(1.1, 1.0), (3.0, LEAST_BANDWIDTH)]:
        budget = JitterBudget(PERIOD)
        for noise in rng.standard_normal((200, 3)):
            budget.update(factor * noise, noise, 0.0)
        assert budget.share == share


def test_an_oscillation_shows_on_top_of_a_large_slow_error():
    def slow(time):
        return 0.1 * np.sin(2 * time)

    backoff = watch(lambda t: slow(t) + 0.01 * np.sin(50 * t), slow)
    assert backoff.describe().endswith("of fast corrections: knee oscillates")


def test_a_rattle_counts_whatever_direct_is_thought_to_do():
    backoff = watch(lambda t: 0.002 * np.sin(55 * t), lambda t: 0.02 * np.sin(55 * t))
    assert backoff.describe().endswith("of fast corrections: knee oscillates")
