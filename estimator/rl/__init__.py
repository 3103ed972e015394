"""Reinforcement learning: an Agent runs a model_fn's episodes in a Gymnasium environment."""

from estimator.rl.agent import Agent
from estimator.rl.evaluation import EvaluationHook
from estimator.rl.exploration import (
    EpsilonGreedy,
    Exploration,
    Greedy,
    OrnsteinUhlenbeck,
    RandomActions,
)
from estimator.rl.memory import OnPolicyMemory, ReplayMemory, Transitions
from estimator.rl.spaces import Space
from estimator.rl.spec import AgentSpec

__all__ = [
    "Agent",
    "AgentSpec",
    "EpsilonGreedy",
    "EvaluationHook",
    "Exploration",
    "Greedy",
    "OnPolicyMemory",
    "OrnsteinUhlenbeck",
    "RandomActions",
    "ReplayMemory",
    "Space",
    "Transitions",
]
