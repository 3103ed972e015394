"""An agent that is killed or signalled, and then run again."""

import signal

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Discrete

import hooks
from estimator import rl
from model_zoo.agents import dqn
from tests.estimator.rl.playground import Counter, counters, make, recorded, variables
from tests.support import Crash, contents


def crash():
    raise Crash


def test_a_killed_run_ends_with_the_weights_of_one_that_was_not(tmp_path):
    """Which takes the counters, the epsilon, the target network and the memory."""

    def train(name, env):
        agent = make(
            tmp_path / name,
            dqn.model_fn,
            {"hidden_units": (), "target_sync_steps": 8},
            memory=rl.ReplayMemory(12, 4, checkpointed=True),
            exploration=rl.EpsilonGreedy(1, final=0, decay_timesteps=50),
        )
        return agent.train(env, max_episodes=6, hooks=[hooks.CheckpointHook(hooks.Every(epochs=3))])

    whole = train("whole", Counter())
    with pytest.raises(Crash):
        train("killed", Counter(events={23: crash}))
    rest = Counter()
    resumed = train("killed", rest)
    assert len(rest.actions) == 15
    assert counters(resumed) == counters(whole) == (27, 30, 6)
    np.testing.assert_equal(variables(resumed), variables(whole))
    assert recorded(tmp_path / "killed", "epsilon") == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5, 0.4])


def test_sigterm_in_mid_episode_saves_and_the_resume_plays_that_episode_again(tmp_path, warnings):
    env = Counter(events={8: lambda: signal.raise_signal(signal.SIGTERM)})
    with pytest.raises(SystemExit, match="143"):
        make(tmp_path).train(env, max_episodes=3)
    assert counters(make(tmp_path)) == (7, 8, 1)
    assert not list(tmp_path.glob("*.input"))

    agent = make(tmp_path, memory=rl.ReplayMemory(100, 2, checkpointed=True))
    assert counters(agent.train(Counter(), max_episodes=3)) == (16, 18, 3)
    assert recorded(tmp_path, "episodes") == [1, 2, 3]
    assert any("has no replay memory to restore" in warning for warning in warnings())


def test_the_memory_is_saved_though_no_update_has_run(tmp_path):
    make(tmp_path, memory=rl.ReplayMemory(50, 50, checkpointed=True)).train(
        Counter(), max_episodes=2
    )
    memory = rl.ReplayMemory(50, 50, checkpointed=True)
    assert counters(make(tmp_path, memory=memory).train(Counter(), max_episodes=3)) == (0, 15, 3)
    assert len(memory) == 15


def test_a_damaged_memory_means_the_checkpoint_before(tmp_path, warnings):
    def train(env, memory):
        saver = hooks.CheckpointHook(hooks.Every(epochs=1))
        return make(tmp_path, memory=memory).train(env, max_episodes=2, hooks=[saver])

    train(Counter(), rl.ReplayMemory(50, 2, checkpointed=True))
    (tmp_path / "model.ckpt-9.input").write_bytes(b"PK")
    env, memory = Counter(), rl.ReplayMemory(50, 2, checkpointed=True)
    assert counters(train(env, memory)) == (9, 10, 2)
    assert (len(env.actions), len(memory)) == (5, 10)
    assert "model.ckpt-9.input" in warnings()[0]


def test_another_environment_or_an_unreadable_checkpoint_stops_the_run(tmp_path):
    agent = make(tmp_path).train(Counter(), max_episodes=1)
    with pytest.raises(ValueError, match="Use the environment that it was trained in"):
        agent.train(Counter(action_space=Discrete(3)), max_episodes=2)

    for path in tmp_path.glob("*.data-*"):
        path.write_bytes(b"?")
    before = contents(tmp_path)
    for call in (lambda: agent.train(Counter(), max_episodes=2), lambda: agent.act([0.0])):
        with pytest.raises(tf.errors.DataLossError, match=r"No checkpoint in .* is usable"):
            call()
    assert contents(tmp_path) == before
