"""What `--prove` and `--error` add to a check: proofs for trees, and misread features in play."""

from collections.abc import Mapping, Sequence

import numpy as np

from protox_ray.agents.policy import Agent, Policy
from protox_ray.audits.checks.figures import RuleCheck
from protox_ray.requirements import Names, Rule
from protox_ray.requirements.reading_errors import error_sizes
from protox_ray.rollouts.changes import BoundedNoise, Changed
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import rules as in_words
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.proof import Proof, prove

# A tree with more leaves than this isn't written out in its check.
MOST_LEAVES_SHOWN = 200


def misreading(agent: Agent, errors: Mapping[str, float]) -> Policy:
    """The agent's policy, with each of these features read up to its error off."""
    sizes = error_sizes(Names.of(agent.interface), errors)
    if not sizes.any():
        return agent.policy
    whole = np.array([bool(feature.whole) for feature in agent.interface.features or ()])
    # A count is rounded after its noise, which must not take it past its error.
    noise = BoundedNoise(np.where(whole, np.floor(sizes), sizes))
    return Changed(agent.policy, agent.interface, [noise], of_inputs=False)


def proofs_of(agent: Agent, rules: Sequence[Rule], errors: Mapping[str, float]) -> list[Proof]:
    """One for each rule, or none unless the agent is a tree."""
    if not isinstance(agent.policy, Tree):
        return []
    return [prove(agent.policy, rule, Names.of(agent.interface), errors) for rule in rules]


def with_proof(check: RuleCheck, proof: Proof, required: bool) -> RuleCheck:
    """Play outranks a proof, which takes the environment to keep to its own space."""
    if proof.status == "proved" and check.violations:
        said = (
            "It is proved within the space's bounds, so the environment has left those. "
            "Widen its observation space, and make the tree again."
        )
        return check.replace(proof=said, needs_proof=required)
    if proof.status == "proved":
        return check.replace(status="proved", proof=" ".join([proof.sentence, *proof.cautions]))
    return check.replace(
        proof=proof.sentence if required or proof.status == "refuted" else None,
        needs_proof=required,
        counterexample=proof.counterexample,
        counterexample_read_as=proof.read_as,
        counterexample_mask=proof.mask,
    )


def tree_in_words(agent: Agent) -> list[str]:
    """For the page of a tree that a user has edited, which no other page shows."""
    tree, interface = agent.policy, agent.interface
    if not isinstance(tree, Tree) or len(tree.leaves) > MOST_LEAVES_SHOWN:
        return []
    shares = np.full(len(tree), np.nan)
    return in_words(NamedTree(tree, interface.features or (), shares, interface.spec.preprocessing))
