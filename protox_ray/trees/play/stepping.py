"""Trees are played by the one loop."""

from protox_ray.rollouts.episodes import play

play_tree = play
