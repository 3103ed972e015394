"""Swings Pendulum-v1 up and holds it there, with NAF or TRPO.

python -m model_zoo.pendulum --agent=naf --model_dir=runs/pendulum_naf
"""

from __future__ import annotations

from estimator import rl
from model_zoo.agents import job, naf, trpo

TASK = job.Task(
    name="pendulum",
    env_id="Pendulum-v1",
    stop_reward=-190.0,
    validation_episodes=40,
    recipes={
        "naf": job.Recipe(
            model_fn=naf.model_fn,
            params={"discount": 0.98, "reward_scale": 0.1},
            batch_size=128,
            replay_capacity=100_000,
            exploration=rl.OrnsteinUhlenbeck(0.3),
            first_update=1000,
            max_timesteps=80_000,
            validate_every_episodes=20,
        ),
        "trpo": job.Recipe(
            model_fn=trpo.model_fn,
            params={"discount": 0.95, "max_kl": 0.02},
            batch_size=2000,
            max_timesteps=600_000,
            validate_every_episodes=100,
        ),
    },
)

if __name__ == "__main__":
    job.run(TASK)
