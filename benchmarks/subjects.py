"""The agents that the benchmarks explain, and where results go."""

import os
import shutil
import tempfile
from pathlib import Path

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.progress import ignore

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"
SHARED = Path(os.environ.get("PROTOX_SHARED", Path(__file__).parents[2] / "shared"))
SCRATCH = Path("~/protox-runs/benchmarks").expanduser()

# Folders of DLR-RM/rl-trained-agents. The zoo has no agent for CartPoleSwingUp, so we train one.
AGENTS = {
    "Acrobot-v1": "dqn/Acrobot-v1_1",
    "CartPole-v1": "ppo/CartPole-v1_1",
    "CartPoleSwingUp-v1": None,
    "LunarLander-v3": "ppo/LunarLander-v2_1",
    "MountainCar-v0": "dqn/MountainCar-v0_1",
    "MountainCarContinuous-v0": "ddpg/MountainCarContinuous-v0_1",
    "Pendulum-v1": "ddpg/Pendulum-v1_1",
}


def agent_path(task: str) -> Path:
    if folder := AGENTS[task]:
        return SHARED / "agents" / "sb3" / folder
    path = SCRATCH / f"{task}.zip"
    if not path.exists():
        from protox_ray.agents.training.sb3 import build_model, preset_for, train_sb3

        interface, settings = inspect_env(EnvSpec(id=task)), TrainSettings()
        model = build_model(interface, settings, seed=0, device="cpu")
        steps = preset_for(interface, settings).steps
        SCRATCH.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            (final,) = train_sb3(model, steps, 1, Path(folder), Path(folder), ignore)
            shutil.move(final, path)
    return path


def load_agent(task: str) -> Agent:
    from protox_ray.agents.sb3.loading import load_sb3

    path = agent_path(task)
    return load_sb3(path, AgentSpec(source=path), EnvSpec(id=task))
