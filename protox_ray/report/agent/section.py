"""An agent's return, as `protox train` measures it."""

from collections.abc import Iterator

from protox_ray.formats import Returns
from protox_ray.report.common.scores import Scoreboard, return_board
from protox_ray.report.common.verdict import FEW_EPISODES, of_few_episodes
from protox_ray.report.common.wording import count, returns
from protox_ray.report.section import Section


class AgentSection(Section):
    title = "Trained agent"
    about = "gives the return of {agent}"

    @property
    def agent(self) -> Returns:
        return Returns.model_validate(self.result["agent"])

    def headline(self) -> str:
        episodes = count(self.agent.episodes, "episode")
        return f"The agent earns a return of {returns(self.agent)}, over {episodes}."

    def cautions(self) -> Iterator[str]:
        return of_few_episodes(self.agent.episodes, FEW_EPISODES)

    def boards(self) -> list[Scoreboard]:
        return [return_board({"Agent": self.agent})]
