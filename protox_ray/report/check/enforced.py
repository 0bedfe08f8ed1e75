"""The rules that a tree was made to keep."""

from collections.abc import Iterator
from functools import cached_property

from protox_ray.report.common.wording import amount, count
from protox_ray.report.section import Section
from protox_ray.trees.enforce.records import Cost, Requirement


class EnforcedSection(Section):
    title = "Your rules"
    about = "shows that the tree keeps the rules that were set for it"
    assets = ("style.css",)

    @cached_property
    def requirements(self) -> list[Requirement]:
        return [Requirement.model_validate(each) for each in self.result["requirements"]]

    def headline(self) -> str:
        trees = "Both trees are" if "refined" in self.result else "The tree is"
        many = len(self.requirements)
        return f"{trees} proved to keep {'your rule' if many == 1 else f'all {many} rules'}."

    def summary(self) -> Iterator[str]:
        for each in self.requirements:
            yield f"  {each.status}: {each.rule}"
            yield f"    {each.proof}"
            if numbers := each.leaves["tree"]:
                which = "leaf" if len(numbers) == 1 else "leaves"
                yield f"    Enforced by {which} {', '.join(map(str, numbers))}."
            if each.cost:
                yield f"    {self.cost(each.cost, 'it')}"
        if self.together:
            yield f"  {self.together}"

    @property
    def together(self) -> str | None:
        cost = self.result["requirements_cost"]
        if not cost or len(self.requirements) == 1:
            return None
        return self.cost(Cost.model_validate(cost), "all the rules")

    @staticmethod
    def cost(cost: Cost, kept: str) -> str:
        episodes = count(cost.episodes, "test episode")
        if not (cost.agent_violations or cost.loss):
            return f"The agent itself keeps {kept} in all {episodes}, so that costs no return."
        change = f"{amount(abs(cost.loss), cost.loss_ci95)} {'less' if cost.loss > 0 else 'more'}"
        return (
            f"The agent fails to keep {kept} in {cost.agent_violations:,} of {episodes}. "
            f"When it is made to, it earns {change} than its usual {amount(cost.agent_return)}."
        )
