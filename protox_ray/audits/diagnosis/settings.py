"""The settings of a diagnosis."""

from pydantic import Field

from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.settings import Settings

USUAL_STEPS, USUAL_EPISODES = 100_000, 200
FEWEST_STEPS, FEWEST_EPISODES = 2000, 40
# The search leaves the steps for so many tests, beside the first two: here's and home's.
TESTS_RESERVED = 3


class DiagnoseSettings(Settings):
    """How a cause is looked for.

    Attributes:
        test_episodes: How many each reported return rests on. Unset, up to 20, as the steps allow,
            and twice as many in a close case.
        max_env_steps: A limit on real steps, here and at home together. Unset, 100,000, or 200
            whole episodes where that is more.
    """

    test_episodes: int | None = Field(None, ge=2, le=100_000)
    max_env_steps: int | None = Field(None, ge=1)

    def step_limit(self, interface: Interface) -> int:
        """The user's, unless it is too low for any answer, or else ours."""
        horizon = interface.under(USUAL_STEPS).horizon
        tested = (self.test_episodes or 0) * (2 + TESTS_RESERVED)
        # Where nothing limits an episode, its length is known only once one has been played.
        episodes = 2 if interface.capped else FEWEST_EPISODES + tested
        if (self.max_env_steps or float("inf")) < (least := max(horizon * episodes, FEWEST_STEPS)):
            raise ProtoxError(
                f"An episode may take {horizon:,} steps, so a diagnosis needs --max-env-steps "
                f"{least} or more. Or shorten the episodes, with --env-arg max_episode_steps=N."
            )
        return self.max_env_steps or max(USUAL_STEPS, horizon * USUAL_EPISODES) + horizon * tested
