"""The vector environments of Gymnasium, Stable-Baselines3 and EnvPool. A new kind is one class."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from protox_ray.envs.batches.info import BatchedInfos, Infos, ListedInfos
from protox_ray.envs.observations.flattening import as_arrays, rows_of, stacked
from protox_ray.envs.vector.adapter import VectorAdapter
from protox_ray.errors import ProtoxError


def is_vector(env: Any) -> bool:
    """Simulators on a GPU often derive from `gymnasium.Env`, and are told by their attributes."""
    if isinstance(env, gymnasium.Env):
        return all(hasattr(env.unwrapped, a) for a in ("num_envs", "single_observation_space"))
    return isinstance(env, VectorEnv) or hasattr(type(env), "step_wait")


def adapted(env: Any) -> VectorAdapter:
    if not isinstance(env, VectorEnv | gymnasium.Env):
        return Sb3Vector(env)
    return EnvPool(env) if hasattr(type(env), "all_env_ids") else GymnasiumVector(env)


def _refuse_lives(has_lives: bool) -> None:
    if has_lives:
        raise ProtoxError(
            "The copies of this vector environment end an episode at each lost life, so its "
            "returns aren't the scores of games. Make it with terminal_on_life_loss=False and "
            "clip_reward=False."
        )


def _batched(info: Any) -> Any:
    """`DictInfoToList`, and simulators that follow SB3 in this, give a dict for each copy."""
    if not isinstance(info, list | tuple):
        return info
    joiner: VectorEnv = VectorEnv()
    joiner.num_envs, joined = len(info), dict[str, Any]()
    for copy, own in enumerate(info):
        joined = joiner._add_info(joined, own, copy)
    return joined


class GymnasiumVector(VectorAdapter):
    """It resets a copy in the step in which that ends, in the next one, or when it is told to."""

    def __init__(self, env: Any) -> None:
        # A wrapper that is written for single environments doesn't pass these on.
        inner, outer = env.unwrapped, env if hasattr(env, "single_action_space") else env.unwrapped
        takes = outer.single_action_space
        super().__init__(env, inner.num_envs, outer.single_observation_space, takes)
        # Sync and Async write their mode into a dict that all those of one task share.
        mode = getattr(inner, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode) if mode else None
        self.resets_at_once = self._mode in (AutoresetMode.SAME_STEP, None)
        self.metadata, self._over = env.metadata, np.zeros(self.copies, bool)
        if isinstance(spec := getattr(inner, "spec", None), gymnasium.envs.registration.EnvSpec):
            self.limit = spec.kwargs.get("max_episode_steps", spec.max_episode_steps)
        self._masks = getattr(env, "action_masks", None) or getattr(inner, "action_masks", None)
        if hasattr(inner, "call"):
            _refuse_lives(any(inner.call("has_wrapper_attr", "was_real_done")))
            if all(inner.call("has_wrapper_attr", "action_masks")):
                self._masks = lambda: np.array(inner.call("action_masks"))

    def _reset(self, seed: int | None) -> Any:
        observations, info = self.vector.reset(seed=seed)
        self._info, self._over[:] = _batched(info), False
        return observations

    def _step(self, actions: Any) -> tuple[Any, Any, Any, Any]:
        observations, rewards, terminated, truncated, info = self.vector.step(actions)
        self._info = _batched(info)
        self._over = np.logical_or(as_arrays(terminated), as_arrays(truncated)).reshape(-1)
        return observations, rewards, terminated, truncated

    def _all_actions(self) -> np.ndarray:
        if self._mode == AutoresetMode.DISABLED and self._over.any():
            observations, info = self.vector.reset(options={"reset_mask": self._over.copy()})
            self._info = _batched(info)
            self._show(observations)
        return super()._all_actions()

    def infos(self, copies: np.ndarray) -> Infos:
        return BatchedInfos(self._info, copies, self.copies)

    def _in_next_info(self, key: str, copies: np.ndarray) -> np.ndarray | None:
        if key not in self._info:
            return None
        values = as_arrays(self._info[key])[copies]
        if values.dtype == object:  # lists, and None for a copy that has ended
            size = max(np.size(value) for value in values)
            return np.array([np.ones(size) if value is None else value for value in values])
        return values

    def _asked_for_masks(self) -> Any:
        return self._masks() if callable(self._masks) else None

    def last_observations(self, copies: np.ndarray) -> Any:
        if not (self.resets_at_once and self._over[copies].all()):
            return rows_of(self.shown, copies)
        finals = self._info.get("final_obs", self._info.get("final_observation"))
        if isinstance(finals, list) or (isinstance(finals, np.ndarray) and finals.dtype.hasobject):
            return stacked(self.observation_space, [as_arrays(finals[copy]) for copy in copies])
        return None if finals is None else rows_of(as_arrays(finals), copies)


class Sb3Vector(VectorAdapter):
    """It resets a copy in the step in which that ends, and puts the last state in its info.

    A `VecNormalize` learns nothing while we play, and the rewards are those from before it.
    """

    resets_at_once = True

    def __init__(self, env: Any) -> None:
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        super().__init__(env, env.num_envs, env.observation_space, env.action_space)
        self.normaliser: Any = unwrap_vec_normalize(env)
        self._has_masks = self._each_has("action_masks")
        _refuse_lives(self._each_has("was_real_done"))

    def _each_has(self, name: str) -> bool:
        """A simulator that is a `VecEnv` itself may leave `get_attr` a stub."""
        with suppress(NotImplementedError, TypeError):
            inner = self.vector.unwrapped
            return bool(inner.has_attr(name)) and (
                hasattr(inner, "remotes") or inner.get_attr(name)[0] is not None
            )
        return False

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        learning = self.normaliser is not None and self.normaliser.training
        if learning:
            self.normaliser.training = False
        try:
            yield
        finally:
            if learning:
                self.normaliser.training = True

    def _reset(self, seed: int | None) -> Any:
        if seed is not None:
            self.vector.seed(seed)
        with self._frozen():
            observations = self.vector.reset()
        self._infos = getattr(self.vector.unwrapped, "reset_infos", [{}] * self.copies)
        self._over = np.zeros(self.copies, bool)
        return observations

    def _step(self, actions: Any) -> tuple[Any, Any, Any, Any]:
        with self._frozen():
            observations, rewards, dones, self._infos = self.vector.step(actions)
        if self.normaliser is not None:
            rewards = self.normaliser.get_original_reward()
        self._over, truncated = as_arrays(dones).astype(bool), np.zeros(self.copies, bool)
        for copy in np.flatnonzero(self._over).tolist():
            truncated[copy] = self._infos[copy].get("TimeLimit.truncated", False)
        return observations, rewards, self._over & ~truncated, truncated

    def infos(self, copies: np.ndarray) -> Infos:
        return ListedInfos(self._infos, copies)

    def _in_next_info(self, key: str, copies: np.ndarray) -> np.ndarray | None:
        starts = getattr(self.vector.unwrapped, "reset_infos", None)
        if not (starts and key in starts[0]):
            return None
        return np.array([(starts if self._over[c] else self._infos)[c][key] for c in copies])

    def _asked_for_masks(self) -> Any:
        return np.array(self.vector.env_method("action_masks")) if self._has_masks else None

    def last_observations(self, copies: np.ndarray) -> Any:
        if not self._over[copies].all():
            return rows_of(self.shown, copies)
        finals = [self._infos[copy].get("terminal_observation") for copy in copies]
        return None if finals[0] is None else stacked(self.observation_space, finals)

    def rendered(self, copy: int) -> Any:
        return self.vector.get_images()[copy]


class EnvPool(GymnasiumVector):
    """A pool takes its seeds as it is made, so each batch gets one that is set up alike.

    That one has a copy for each seed, steps only those that still play, and scores whole games.
    """

    def __init__(self, env: Any, copies: int | None = None) -> None:
        super().__init__(env)
        self.copies = self.copies if copies is None else copies
        if not (isinstance(self.copies, int) and self.copies > 0):
            raise ProtoxError(f"num_envs must be a whole number above 0, not {copies!r}.")
        self._pool, self._playing = env, np.arange(self.copies)
        self.resets_at_once, self.limit = False, env.config["max_episode_steps"]
        if self.limit >= 2**31 - 1:
            self.limit = None

    def start(self, seeds: Sequence[int]) -> np.ndarray:
        config, count = self.vector.spec.config, len(seeds)
        changes = {"num_envs": count, "batch_size": count, "env_seed": [s % 2**31 for s in seeds]}
        changes |= dict.fromkeys({"episodic_life", "reward_clip"} & {*config._fields}, False)
        self._pool = type(self.vector)(type(self.vector.spec)(config._replace(**changes)))
        vars(self._pool).update((k, v) for k, v in vars(self.vector).items() if "_render_" in k)
        self._playing = np.arange(count)
        self.restart(None)
        return self._playing

    def _reset(self, seed: int | None) -> Any:
        observations, self._info = self._pool.reset()
        return observations

    def _all_actions(self) -> np.ndarray:
        ((self._playing, actions),) = self._chosen
        return actions

    def _step(self, actions: Any) -> tuple[Any, Any, Any, Any]:
        shown, rewards, terminated, truncated, self._info = self._pool.step(actions, self._playing)
        return shown, rewards, terminated, truncated

    def rows(self, copies: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._playing, copies)

    def infos(self, copies: np.ndarray) -> Infos:
        return BatchedInfos(self._info, self.rows(copies), len(self._playing))

    def _in_next_info(self, key: str, copies: np.ndarray) -> np.ndarray | None:
        return super()._in_next_info(key, self.rows(copies))

    def last_observations(self, copies: np.ndarray) -> Any:
        return rows_of(self.shown, self.rows(copies))

    def rendered(self, copy: int) -> Any:
        return self._pool.render(copy)[0]
