"""What the agents' scripts share: their flags, and training until the task is solved."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from absl import flags

import estimator
import hooks
from estimator import rl
from model_zoo import script

FLAGS = flags.FLAGS


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """An algorithm, with the settings that suit it to a task."""

    model_fn: Callable[..., rl.AgentSpec]
    params: Mapping[str, Any]
    batch_size: int
    replay_capacity: int | None = None  # None for an on-policy algorithm.
    exploration: rl.Exploration | None = None
    first_update: int = 0
    update_frequency: int = 1
    max_timesteps: int
    validate_every_episodes: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    env_id: str
    recipes: Mapping[str, Recipe]  # The first is the default.
    stop_reward: float
    validation_episodes: int


def run(task: Task) -> None:
    """Parses the flags, does what --mode says, and ends standard output with the metrics."""
    _define_flags(task)
    script.main(lambda: _run_mode(task))


def _define_flags(task: Task) -> None:
    estimator.flags.define_flags(log_step_count_steps=5000, save_summary_steps=5000)
    here: dict[str, Any] = {"module_name": sys.argv[0]}
    count = {**here, "lower_bound": 1}
    flags.DEFINE_enum("agent", next(iter(task.recipes)), list(task.recipes), "Algorithm.", **here)
    text = "train also evaluates and exports."
    flags.DEFINE_enum("mode", "train", ["train", "evaluate", "export"], text, **here)
    text = "The timestep at which training ends. The default depends on --agent."
    flags.DEFINE_integer("max_timesteps", None, text, **count)
    flags.DEFINE_integer("max_episodes", None, "The last episode.", **count)
    flags.DEFINE_integer("max_steps", None, "The update at which training ends.", **count)
    flags.DEFINE_integer("eval_episodes", 100, "Episodes in the final evaluation.", **count)
    text = "Training ends once the mean reward of a validation is above this."
    flags.DEFINE_float("stop_reward", task.stop_reward, text, **here)
    text = "Whether checkpoints hold the replay memory, for an agent that has one."
    flags.DEFINE_bool("checkpoint_memory", False, text, **here)
    text = """The algorithm's settings to change, as JSON: '{"discount": 0.9}'."""
    flags.DEFINE_string("params", "{}", text, **here)
    flags.register_validator("params", _is_json_object, "It must be a JSON object.")


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _run_mode(task: Task) -> dict[str, Any]:
    recipe = task.recipes[FLAGS.agent]
    agent = rl.Agent(
        recipe.model_fn,
        config=script.run_config(f"{task.name}_{FLAGS.agent}"),
        params={**recipe.params, **json.loads(FLAGS.params)},
        memory=_memory(recipe),
        exploration=recipe.exploration,
    )
    if FLAGS.mode == "train":
        _train(agent, task, recipe)
    metrics: dict[str, Any] = agent.evaluate(
        task.env_id, episodes=FLAGS.eval_episodes, name="final"
    )
    if FLAGS.mode != "evaluate":
        base = os.path.join(agent.model_dir, "export", "final")
        metrics["export_dir"] = os.fsdecode(agent.export_saved_model(base))
    return metrics


def _memory(recipe: Recipe) -> rl.ReplayMemory | rl.OnPolicyMemory:
    if recipe.replay_capacity is None:
        return rl.OnPolicyMemory(recipe.batch_size)
    saved = FLAGS.checkpoint_memory
    return rl.ReplayMemory(recipe.replay_capacity, recipe.batch_size, checkpointed=saved)


def _train(agent: rl.Agent, task: Task, recipe: Recipe) -> None:
    # The weights are chosen on episodes of their own, so the final figure is not flattered.
    validation = rl.EvaluationHook(
        task.env_id,
        episodes=task.validation_episodes,
        trigger=hooks.Every(epochs=recipe.validate_every_episodes),
    )
    agent.train(
        task.env_id,
        max_episodes=FLAGS.max_episodes,
        max_timesteps=FLAGS.max_timesteps or recipe.max_timesteps,
        max_steps=FLAGS.max_steps,
        first_update=recipe.first_update,
        update_frequency=recipe.update_frequency,
        hooks=[
            validation,
            hooks.KeepBestHook("eval/mean_reward", restore=True),
            hooks.StopHook(hooks.Above("eval/mean_reward", FLAGS.stop_reward)),
        ],
    )
