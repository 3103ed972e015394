"""Tiny environments whose answers are known, and a tiny agent."""

import json

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box, Discrete
from tensorflow.compat import v1

import estimator
from estimator import rl


class Counter(gymnasium.Env):
    """Shows the timestep, and pays it. `events[n]()` replaces the reward of its nth step ever."""

    observation_space = Box(0, 1000, (1,))
    action_space = Discrete(2)

    def __init__(self, length=5, events=None, *, truncates=False, action_space=None):
        self.length, self.events, self.truncates = length, events or {}, truncates
        self.action_space = action_space or self.action_space
        self.actions, self.seeds = [], []
        self.shown = np.zeros(1, np.float32)  # Reused, as some environments do.

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.shown[0] = self.age = 0
        return self.shown, {}

    def step(self, action):
        self.actions.append(action)
        self.shown[0] = self.age = self.age + 1
        reward = self.events.get(len(self.actions), lambda: None)()
        over = self.age == self.length
        ending = (over and not self.truncates, over and self.truncates)
        return self.shown, self.age if reward is None else reward, *ending, {}


class Corridor(gymnasium.Env):
    """Three cells. Going right from the last pays 1 and ends; a time limit cuts at 2 timesteps."""

    observation_space = Discrete(3)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.age = int(self.np_random.integers(3)), 0
        return self.cell, {}

    def step(self, action):
        self.age += 1
        won = self.cell == 2 and action == 1
        self.cell = int(np.clip(self.cell + (1 if action else -1), 0, 2))
        return self.cell, float(won), won, self.age == 2, {}


class Darts(gymnasium.Env):
    """One throw, which costs its squared distance from BULL."""

    BULL = np.array([0.5, -1.0], np.float32)
    observation_space = Box(0, 1, (1,))
    action_space = Box(-2, 2, (2,))

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), -np.sum((action - self.BULL) ** 2), True, False, {}


def fitted(features, labels, action_space):
    """Fits the reward with one weight. Its best action is always 1."""
    best = tf.ones([tf.shape(features)[0], *action_space.shape], action_space.dtype)
    weight = v1.get_variable("weight", initializer=0.0)
    if labels is None:
        return rl.AgentSpec(best)
    loss = tf.reduce_mean(tf.square(weight - labels.reward))
    train_op = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.get_global_step())
    return rl.AgentSpec(best, loss=loss, train_op=train_op)


def make(directory, model_fn=fitted, params=None, *, memory=None, exploration=None, **config):
    config = {"tf_random_seed": 1, "checkpoint_save_graph_def": False, **config}
    return rl.Agent(
        model_fn,
        config=estimator.RunConfig(directory, **config),
        params=params,
        memory=rl.ReplayMemory(100, 2) if memory is None else memory,
        exploration=exploration,
    )


def variables(agent):
    reader = tf.train.load_checkpoint(agent.latest_checkpoint())
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def counters(agent):
    """Returns the updates, timesteps and episodes in the latest checkpoint."""
    with open(agent.latest_checkpoint() + ".state.json") as file:
        state = json.load(file)
    return state["step"], state["progress"]["timesteps"], state["epochs"]["done"]


def recorded(directory, name):
    lines = map(json.loads, (directory / "metrics.jsonl").read_text().splitlines())
    return [line["metrics"][name] for line in lines if name in line["metrics"]]
