"""A prototype model in plain sentences: how often it agrees, and where not to trust it."""

from collections.abc import Callable, Iterator

from protox_ray.formats import Returns
from protox_ray.prototypes.measure.records import PlayedModel, PrototypeFigures
from protox_ray.prototypes.measure.resemblance import RESEMBLANCE_SLACK
from protox_ray.prototypes.ranking import ISOMETRY_LIMIT
from protox_ray.report.common.verdict import (
    FEW_EPISODES,
    LOW_FIDELITY,
    NOTABLE_DROP,
    Headline,
    how_it_plays,
    is_above,
    of_a_shortfall,
    of_a_weak_agent,
    of_few_episodes,
    of_one_episode,
)
from protox_ray.report.common.wording import NAME_LENGTH, count, ratio, returns, share, shortened

# With fewer novel test states than this share, fidelity mostly measures memory.
FEW_NOVEL = 0.1
# A map that scores less than this share of the agent's own marks other reasons than the agent's.
GOOD_MAP = 0.75


def is_an_account(model: PrototypeFigures) -> bool:
    """Whether it has been shown to know more of the agent than one constant action does."""
    return is_above(model.fidelity, model.fidelity_ci95, model.constant_fidelity)


def prototype_verdict(model: PrototypeFigures, agent: Returns | None) -> Headline:
    if model.returns is None:
        plays = "was not tested in play"
    elif agent and isinstance(model.returns, PlayedModel):
        plays = how_it_plays(model.returns, agent, model.returns.random_return)
    else:
        rival = f" (the agent earns {returns(agent)})" if agent else ""
        plays = f"earns a return of {returns(model.returns)}{rival}"
    figure = _writer(model)(model.fidelity, model.fidelity_ci95)
    agrees = (
        f"takes the agent's action {figure} of the time"
        if model.discrete
        else f"follows the agent's actions with an R² of {figure}"
    )
    if is_an_account(model):
        subject = f"A model of {count(model.count, 'prototype')}"
        baseline = f"the nearest training state scores {_writer(model)(model.neighbour_fidelity)}"
    else:
        subject = (
            "The model isn't clearly better than always taking the agent's "
            f"{'commonest' if model.discrete else 'mean'} action, so its prototypes are no account "
            "of the agent. It"
        )
        baseline = f"that one action scores {_writer(model)(model.constant_fidelity)}"
    return Headline(
        f"{subject} {agrees} ({baseline}), and {plays}.", list(_prototype_cautions(model, agent))
    )


def _writer(model: PrototypeFigures) -> Callable[..., str]:
    return share if model.discrete else ratio


def _prototype_cautions(model: PrototypeFigures, agent: Returns | None) -> Iterator[str]:
    fidelity, write = model.fidelity, _writer(model)
    if not is_an_account(model):
        yield (
            "Its fidelity doesn't clearly beat that of a constant action. Check that its pictures "
            "show what the agent goes by, or record more episodes."
        )
    elif fidelity < LOW_FIDELITY:
        yield "Its fidelity is low: read the prototypes as a sketch of the agent, not as a copy."
    if model.neighbour_fidelity > fidelity + (model.fidelity_ci95 or 0.0):
        yield (
            "Copying the action of the nearest training state agrees more often: "
            f"{write(model.neighbour_fidelity, model.neighbour_fidelity_ci95)}."
        )
    if model.novel_share < FEW_NOVEL:
        yield (
            f"Few test states are new ({share(model.novel_share)}), and a lookup table scores "
            f"{write(model.lookup_fidelity)}: this fidelity mostly measures memory. "
            "Record with --noise for a harder test."
        )
    if model.returns:
        yield from _of_play(model.returns, agent)
    farthest = model.by_distance[-1]
    places = {
        "at flip points": (model.fidelity_flip, model.fidelity_flip_ci95),
        "in novel states": (model.fidelity_novel, model.fidelity_novel_ci95),
        "in the quarter of states farthest from the training data": (
            farthest.fidelity,
            farthest.fidelity_ci95,
        ),
    }
    if drops := [
        f"{write(there, ci95)} {where}"
        for where, (there, ci95) in places.items()
        if there is not None and there < fidelity - NOTABLE_DROP
    ]:
        yield f"Its fidelity falls to {', and to '.join(drops)}."
    taken = [(row, row.fidelity) for row in model.by_action if row.fidelity is not None]
    worst, there = max(taken, key=lambda pair: pair[0].share * (fidelity - pair[1]))
    if model.discrete and there < fidelity - NOTABLE_DROP:
        yield (
            f"When the agent chooses “{shortened(worst.action, NAME_LENGTH)}” "
            f"({share(worst.share)} of steps), it agrees only "
            f"{share(there, worst.fidelity_ci95)} of the time."
        )
    if model.resemblance > model.medoid_resemblance + RESEMBLANCE_SLACK:
        yield (
            "Its prototypes look less like their states than they could: resemblance is "
            f"{ratio(model.resemblance)}, where medoids reach "
            f"{ratio(model.medoid_resemblance)}. Check the overlays."
        )
    if model.isometry_error > ISOMETRY_LIMIT:
        yield (
            f"The isometry error is {ratio(model.isometry_error)}, so “similar” no longer "
            "means what the encoder learnt."
        )
    yield from _of_maps(model)
    yield from of_few_episodes(model.test_episodes, FEW_EPISODES)


def _of_play(played: Returns, agent: Returns | None) -> Iterator[str]:
    if agent and isinstance(played, PlayedModel):
        yield from of_a_weak_agent(agent, played.random_return)
        if not played.matches_agent:
            yield of_a_shortfall(played, agent, "prototypes", "play_episodes")
        if played.repeated:
            yield of_one_episode(played.repeated)
            return
    elif agent and is_above(
        agent.return_mean, agent.return_ci95, played.return_mean + (played.return_ci95 or 0.0)
    ):  # an earlier release's result, which has no verdict
        yield "It plays worse than the agent, so it misses something that matters."
    if played.episodes < FEW_EPISODES:
        yield f"It played only {count(played.episodes, 'episode')}, so its return is rough."


def _of_maps(model: PrototypeFigures) -> Iterator[str]:
    maps = model.maps
    if maps is None:
        why = model.maps_unchecked
        yield (
            f"Its maps are unchecked: the agent couldn't be asked, since {why}. The model may take "
            "the agent's actions for other reasons than the agent's."
        )
    elif maps.model < GOOD_MAP * maps.agent:
        yield (
            "Its maps miss some of the agent's reasons: blanking what they mark changes the "
            f"agent's action in {share(maps.model)} of states, against "
            f"{share(maps.agent)} for the agent's own maps."
        )
    elif maps.model <= maps.busiest and is_above(maps.agent, maps.agent_ci95, maps.busiest):
        yield "Its maps find the agent's reasons no better than marking the busiest pixels does."
    elif maps.agent <= maps.random:
        yield "Even the agent's own maps do no better than random ones here, so maps say little."
