"""An agent's return, as `protox train` measures it."""

from collections.abc import Iterator

from protox_ray.report.common.scores import Scoreboard, return_board
from protox_ray.report.common.verdict import FEW_EPISODES, of_few_episodes
from protox_ray.report.common.wording import count, returns
from protox_ray.report.section import Section


class AgentSection(Section):
    title = "Trained agent"
    about = "gives the return of {agent}"

    def headline(self) -> str:
        agent = self.result["agent"]
        episodes = count(agent["episodes"], "episode")
        return f"The agent earns a return of {returns(agent)}, over {episodes}."

    def cautions(self) -> Iterator[str]:
        return of_few_episodes(self.result["agent"]["episodes"], FEW_EPISODES)

    def boards(self) -> list[Scoreboard]:
        return [return_board({"Agent": self.result["agent"]}, {})]
