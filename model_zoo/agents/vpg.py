"""The vanilla policy gradient (Williams, 1992) with a learned baseline, for an OnPolicyMemory."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

import estimator
from estimator import rl
from model_zoo.agents import baseline, settings
from model_zoo.agents.policies import Policy


@dataclasses.dataclass(frozen=True)
class Settings(baseline.Settings):
    learning_rate: float = 5e-3
    entropy_bonus: float = 0.0


def model_fn(
    features: tf.Tensor,
    labels: rl.Transitions | None,
    params: Mapping[str, Any],
    config: estimator.RunConfig,
    action_space: rl.Space,
) -> rl.AgentSpec:
    chosen = settings.read(Settings, params)
    policy = Policy(features, action_space, chosen.hidden_units)
    actions = policy.distribution()
    if labels is None:
        return rl.AgentSpec(actions.mode())

    critic = baseline.Baseline(labels, chosen, config.tf_random_seed)
    advantages = v1.placeholder(tf.float32, [None], "advantages")
    entropy = tf.reduce_mean(actions.entropy())
    gain = tf.reduce_mean(actions.log_probability(labels.action) * advantages)
    loss = -gain - chosen.entropy_bonus * entropy
    optimizer = v1.train.AdamOptimizer(chosen.learning_rate)
    return rl.AgentSpec(
        actions.mode(),
        sampled_action=actions.sample(),
        loss=loss,
        train_op=optimizer.minimize(loss, v1.train.get_global_step(), policy.variables),
        metrics={"entropy": entropy},
        prepare_update=lambda batch, run: {advantages: critic.advantages(batch, run)},
    )
