"""One side of agents_speed.py: trains a new DQN on CartPole-v1 for each line of standard input.

The time runs from making the agent to the end of training. Ours includes building its graph, and
writing its checkpoints, summaries and metrics; Stable-Baselines3 writes nothing.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

LEARNING_RATE, DISCOUNT, CAPACITY, FIRST_UPDATE = 1e-3, 0.99, 100_000, 1000
FINAL_EPSILON, DECAY_FRACTION, SYNC_TIMESTEPS = 0.05, 0.1, 256
# The widths of the hidden layers, the batch size, and the timesteps to an update. "small" has
# Stable-Baselines3's defaults for the three, and "cartpole" those of model_zoo.cartpole.
SETTINGS = {"small": ([64, 64], 32, 4), "cartpole": ([128, 128], 64, 2)}


def ours(widths: list[int], batch_size: int, frequency: int):
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    import estimator
    from estimator import rl
    from model_zoo.agents import dqn

    def train(timesteps: int, seed: int) -> None:
        params = {
            "hidden_units": widths,
            "learning_rate": LEARNING_RATE,
            "discount": DISCOUNT,
            "target_sync_steps": SYNC_TIMESTEPS // frequency,
        }
        decay = round(timesteps * DECAY_FRACTION)
        with tempfile.TemporaryDirectory() as model_dir:
            rl.Agent(
                dqn.model_fn,
                config=estimator.RunConfig(model_dir, tf_random_seed=seed),
                params=params,
                memory=rl.ReplayMemory(CAPACITY, batch_size),
                exploration=rl.EpsilonGreedy(1.0, final=FINAL_EPSILON, decay_timesteps=decay),
            ).train(
                "CartPole-v1",
                max_timesteps=timesteps,
                first_update=FIRST_UPDATE,
                update_frequency=frequency,
            )

    return train


def sb3(widths: list[int], batch_size: int, frequency: int):
    from stable_baselines3 import DQN

    def train(timesteps: int, seed: int) -> None:
        DQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=LEARNING_RATE,
            buffer_size=CAPACITY,
            learning_starts=FIRST_UPDATE,
            batch_size=batch_size,
            gamma=DISCOUNT,
            train_freq=frequency,
            target_update_interval=SYNC_TIMESTEPS,
            exploration_fraction=DECAY_FRACTION,
            exploration_final_eps=FINAL_EPSILON,
            policy_kwargs={"net_arch": widths},
            seed=seed,
            device="cpu",
        ).learn(timesteps)

    return train


def main(side: str, settings: str, timesteps: str) -> None:
    train = {"ours": ours, "sb3": sb3}[side](*SETTINGS[settings])
    train(FIRST_UPDATE + 100, 0)  # Both libraries import parts of themselves on first use.
    print("ready", flush=True)
    for seed, _ in enumerate(sys.stdin, start=1):
        wall, cpu = time.perf_counter(), time.process_time()
        train(int(timesteps), seed)
        rates = {
            "timesteps/s": int(timesteps) / (time.perf_counter() - wall),
            "timesteps/CPU s": int(timesteps) / (time.process_time() - cpu),
        }
        print(json.dumps(rates), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
