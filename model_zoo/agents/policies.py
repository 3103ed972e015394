"""Stochastic policies: a softmax over discrete actions, or a Gaussian over continuous ones."""

from __future__ import annotations

import math
from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat import v1

from estimator import rl
from model_zoo.agents.networks import Perceptron


class Categorical:
    def __init__(self, logits: tf.Tensor) -> None:
        self._logits = logits
        self.log_probabilities = tf.nn.log_softmax(logits)

    def mode(self) -> tf.Tensor:
        return tf.argmax(self._logits, axis=1)

    def sample(self) -> tf.Tensor:
        return tf.random.categorical(self._logits, 1)[:, 0]

    def log_probability(self, action: tf.Tensor) -> tf.Tensor:
        taken = tf.one_hot(action, self._logits.shape[1])
        return tf.reduce_sum(taken * self.log_probabilities, axis=1)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self.log_probabilities) * self.log_probabilities, axis=1)

    def kl_to(self, other: Categorical) -> tf.Tensor:
        log_ratio = self.log_probabilities - other.log_probabilities
        return tf.reduce_sum(tf.exp(self.log_probabilities) * log_ratio, axis=1)


class Gaussian:
    """Independent in each dimension. `mean` is [batch, size] and `log_deviation` is [size]."""

    def __init__(self, mean: tf.Tensor, log_deviation: tf.Tensor, shape: Sequence[int]) -> None:
        self.mean, self.log_deviation, self._shape = mean, log_deviation, [-1, *shape]

    def mode(self) -> tf.Tensor:
        return tf.reshape(self.mean, self._shape)

    def sample(self) -> tf.Tensor:
        noise = tf.exp(self.log_deviation) * tf.random.normal(tf.shape(self.mean))
        return tf.reshape(self.mean + noise, self._shape)

    def log_probability(self, action: tf.Tensor) -> tf.Tensor:
        z = (tf.reshape(action, tf.shape(self.mean)) - self.mean) * tf.exp(-self.log_deviation)
        terms = 0.5 * tf.square(z) + self.log_deviation + 0.5 * math.log(2 * math.pi)
        return -tf.reduce_sum(terms, axis=1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self.log_deviation + 0.5 * math.log(2 * math.pi * math.e))

    def kl_to(self, other: Gaussian) -> tf.Tensor:
        log_ratio = self.log_deviation - other.log_deviation
        distance = (self.mean - other.mean) * tf.exp(-other.log_deviation)
        terms = 0.5 * (tf.exp(2 * log_ratio) + tf.square(distance) - 1) - log_ratio
        return tf.reduce_sum(terms, axis=1)


class Policy:
    """Gives the distribution of actions for `features`, under its own weights or under others."""

    def __init__(self, features: tf.Tensor, space: rl.Space, hidden_units: Sequence[int]) -> None:
        self._features, self._space = features, space
        outputs = space.n or math.prod(space.shape)
        # Small last weights make the first policy nearly the same in every state.
        self._network = Perceptron("policy", features, [*hidden_units, outputs], tf.tanh, 0.01)
        self.variables = list(self._network.variables)
        if space.n is None:
            zeros = tf.zeros([outputs])
            self.variables.append(v1.get_variable("policy/log_deviation", initializer=zeros))

    def distribution(self, weights: Sequence[tf.Tensor] | None = None) -> Categorical | Gaussian:
        weights = self.variables if weights is None else weights
        if self._space.n is not None:
            return Categorical(self._network(self._features, weights))
        mean = self._network(self._features, weights[:-1])
        return Gaussian(mean, tf.convert_to_tensor(weights[-1]), self._space.shape)
