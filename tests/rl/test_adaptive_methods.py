"""The own mechanism of each method that goes on learning from the robot."""

import copy
from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch
from rl_tools import lift_log, make_job

from nextstate.rl.adaptive import off_policy
from nextstate.rl.adaptive.agent import Layout, activations, weights_of
from nextstate.rl.adaptive.episodes import Episodes
from nextstate.rl.adaptive.policy_gradient import advantages
from nextstate.rl.adaptive.practice import Practice
from nextstate.rl.methods import maml, offline_to_online
from nextstate.sim.gaps import effects as fx

ROBOTS = 16


@contextmanager
def practising(folder, method, batches=0, **fields):
    """An agent that starts as a PD law for 1.5 kg of load, its part, and a simulator for it."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    fields |= {"ranges": {"payload": [0, 3]}, "ppo": {"layers": [16]}, "rollouts": 16}
    job = make_job(folder, method, **fields)
    part = job.parts[0]
    agent = part.first = part.method.agent(Layout.of(job.robot, job.recipe.ppo))
    hidden, _, output = agent.base
    with torch.no_grad():  # one unit is kept where it is linear
        hidden.weight[0], hidden.bias[0] = torch.tensor([0.04, 0.0, -0.015]), 0.3
        output.weight[0], output.bias[0] = 0.0, 0.147 - 3
        output.weight[0, 0] = 10.0
    with closing(job.new_world(ROBOTS, 0)) as world:
        yield agent, part, Practice(world, batches * ROBOTS * world.length, 0)


def loads(*kilograms):
    return np.repeat(kilograms, ROBOTS // len(kilograms))[:, None].astype(float)


def sag(actor, practice, load):
    """How far it ends below its goal, in m."""
    episodes = practice.run(actor, loads(load), practice.noise(0.0), seed=1)
    return float(episodes.seen[:, 45:60, 0].mean())


def quietly(done, **values):
    pass


def test_being_stopped_early_is_no_advantage():
    valid, nothing = torch.tensor([[True] * 3, [True, False, False]]), torch.zeros(0)
    episodes = Episodes(nothing, nothing, nothing, -1.0 * valid, valid, ~valid, valid)
    assert advantages(episodes, 0.9)[1, 0] <= 0


def test_maml_differentiates_through_its_step_which_takes_up_a_load(tmp_path):
    with practising(tmp_path, "maml", batches=4) as (agent, part, practice):
        part.pretrain(agent, practice, quietly)
        assert agent.step_sizes[0].std() > 0.01  # they all start alike
        start, before = weights_of(agent.base), sag(agent, practice, 3.0)
        episodes = [practice.mirrored(agent, loads(3.0), 0.1) for _ in range(2)]
        first, second = (agent.samples(each, start, 1) for each in episodes)
        exact = copy.deepcopy(agent).double()
        agent.learn(episodes[0])
        agent.learn(practice.mirrored(agent, loads(3.0), 0.1))
        assert abs(sag(agent, practice, 3.0)) < 0.7 * before
    first, second = (maml.Samples(*(x.double() for x in each)) for each in (first, second))
    bias = exact.base[-1].bias
    (slope,) = torch.autograd.grad(exact.meta_loss(first, second), bias)
    losses = []
    for nudge in (1e-7, -2e-7):
        bias.data += nudge
        losses.append(exact.meta_loss(first, second).item())
    assert slope.item() == pytest.approx((losses[0] - losses[1]) / 2e-7, rel=1e-3)


def test_a_new_column_learns_through_its_laterals_and_the_earlier_ones_lose_nothing(tmp_path):
    method = {"kind": "progressive", "simulators": [{"payload": [0, 0]}]}
    with practising(tmp_path, method, batches=4) as (agent, part, practice):
        before = sag(agent, practice, 0.0)
        part.pretrain(agent, practice, quietly)
        assert abs(sag(agent, practice, 0.0)) < 0.6 * abs(before)
        seen, before = torch.randn(20, 3), sag(agent, practice, 3.0)
        earlier = agent.actions(seen)
        agent.meet_robot()
        assert torch.equal(agent.actions(seen)[2], earlier[1])
        for _ in range(2):
            agent.learn(practice.mirrored(agent, loads(3.0), 0.1))
        assert sag(agent, practice, 3.0) < 0.7 * before
    *kept, newest = agent.actions(seen)
    assert all(map(torch.equal, kept, earlier))
    twin = part.method.agent(agent.layout)
    twin.restore(agent.state_dict())
    assert torch.equal(twin.actions(seen)[2], newest)
    twin.base[0].bias.data[1:] += 1.0  # features that the first column's own action does not use
    *_, second, third = twin.actions(seen)
    assert (third - second - (newest - kept[1])).abs().max() > 1e-3


def test_pearl_grows_sure_of_the_load_and_acts_on_it(tmp_path):
    with practising(tmp_path, "pearl", batches=6) as (agent, part, practice):
        untrained = copy.deepcopy(agent.encoder[0].weight)
        part.pretrain(agent, practice, quietly)
        inferring = sag(agent, practice, 3.0) - sag(agent, practice, 0.0)
        agent.follows = False
        assert inferring < 0.7 * (sag(agent, practice, 3.0) - sag(agent, practice, 0.0))
        lived = practice.run(agent, loads(3.0), practice.noise(0.1))
    assert not torch.equal(agent.encoder[0].weight, untrained)
    factors = agent.factors(*agent.contexts(lived))
    few, many = (agent.posterior(factors[:, :count].sum(1))[1].min(1).values for count in (2, 50))
    assert (many < 0.5 * few).all()


def test_the_model_adapts_to_the_last_moments_and_the_planner_uses_that(tmp_path):
    method = {"kind": "meta_dynamics", "candidates": 16}
    with practising(tmp_path, method, batches=6) as (agent, part, practice):
        part.first = copy.deepcopy(agent)
        part.first.decide = lambda state, *rest: (agent.offset_action(state, 0.0), rest[-1])
        part.pretrain(agent, practice, quietly)
        rows = agent.rows(practice.run(part.first, loads(0.2, 3.0), practice.noise(0.1)))
        # So short a training leaves the reward rough, and the true one stands in.
        agent.outcome.forward = lambda s: torch.stack([-s[..., 0].abs(), 0 * s[..., 0] - 20], -1)
        following, agent.follows = abs(sag(agent, practice, 3.0)), False
        assert following < 0.5 * sag(part.first, practice, 3.0)
        assert following < 0.3 * sag(agent, practice, 3.0)  # the planner alone gains less
        agent.follows = True
        agent.outcome.forward = lambda s: torch.stack([s[..., 3], 0 * s[..., 0] - 20], -1)
        pushed = practice.run(agent, loads(3.0), practice.noise(0.0))  # it likes force
        assert (pushed.actions - agent.offset_action(pushed.seen[:, :-1], 0.0)).max() < 0.501
    past, (inputs, changes, _) = rows[:, 14:30], rows[:, 30:38].split([8, 3, 1], dim=2)
    own, others = (
        (activations(agent.adapted(each), inputs)[-1] - changes)[..., 2].abs().mean()
        for each in (past, past.flip(0))
    )
    assert own < 0.4 * others
    start, (inputs, changes, _) = weights_of(agent.model), past[:1].split([8, 3, 1], dim=2)
    error = (activations(start, inputs)[-1] - changes)[..., 1:]  # the first value has the goal
    loss = torch.nn.functional.huber_loss(error, 0 * error, reduction="sum", delta=2.0) / 16
    stepped = start[0] - agent.step_sizes[0].exp() * torch.autograd.grad(loss, start[0])[0]
    torch.testing.assert_close(agent.adapted(past[:1])[0], stepped)


def test_pessimism_marks_down_the_actions_that_the_data_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(offline_to_online, "_STEPS_PER_UPDATE", 160)
    margins = []
    for pessimism in (0.0, 1.0):
        method = {"kind": "offline_to_online", "pessimism": pessimism}
        with practising(tmp_path, method, batches=1) as (agent, part, practice):
            part.pretrain(agent, practice, quietly)
        batch, code = agent.kept.drawn(200), torch.zeros(200, 1)
        values = [agent.critics(batch.state, batch.action + x, code).mean() for x in (-0.8, 0, 0.8)]
        margins.append(values[1] - (values[0] + values[2]) / 2)
    assert margins[1] > margins[0] + 0.1


@pytest.mark.parametrize("where", ["logs", "robot"])
def test_the_robots_own_transitions_outweigh_the_simulators(tmp_path, monkeypatch, where):
    monkeypatch.setattr(off_policy, "_ROBOT_UPDATES", 250)
    logs = [lift_log(fx.Payload(mass=3.0), seconds=20.0)] if where == "logs" else []
    with practising(tmp_path, "offline_to_online", 3, logs=logs) as (agent, part, practice):
        before, part.steps = sag(agent, practice, 3.0), part.steps if logs else 1000
        part.pretrain(agent, practice, quietly)
        if where == "robot":
            agent.learn(practice.run(agent, loads(3.0), practice.noise(0.1)))
        # The simulator's loads alone would leave it as far off with none as with that one.
        assert abs(sag(agent, practice, 3.0)) < 0.6 * min(before, -sag(agent, practice, 0.0))
