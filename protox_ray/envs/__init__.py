"""Making environments, and describing what they show and accept."""

import os
import sys

import gymnasium

# pygame would greet on standard output, look for a sound card, and swallow SIGTERM.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
# With no screen, it would also print an error while it looks for one. Not the "dummy" driver:
# highway-env takes that to mean that it should draw nothing.
if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")

if "CartPoleSwingUp-v1" not in gymnasium.registry:
    gymnasium.register(
        "CartPoleSwingUp-v1",
        "protox_ray.envs.tasks.swingup:CartPoleSwingUp",
        max_episode_steps=1000,
        reward_threshold=840,
    )
