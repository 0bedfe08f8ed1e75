"""The episode that the report replays, with pictures where the environment renders."""

from dataclasses import replace
from math import ceil, inf

from protox_ray.agents.policy import Agent
from protox_ray.envs.closing import closing
from protox_ray.envs.make import make_native
from protox_ray.progress import bar, log
from protox_ray.rollouts.filming import film
from protox_ray.trees.distil import Distilled
from protox_ray.trees.measure.figures import Measured, episode_of_each_step, replay_of, replayed
from protox_ray.trees.search.samplers import labelled, labeller_for

# A long episode has pictures of its start only: any further apart, and a gait would be a blur.
PICTURES, PICTURES_A_SECOND, USUAL_STEPS_A_SECOND = 100, 20, 30


def with_pictures(measured: Measured, distilled: Distilled, agent: Agent) -> Measured:
    """The agent plays the replay's episode again, and that take becomes the replay.

    Rounding can lead it elsewhere than in the test, so the states must be those of the take too.
    """
    agent = distilled.teacher or agent
    settings, steps = distilled.settings, len(measured.drawn["replay"]["states"])
    if not (settings.pictures and agent.interface.has_frames):
        return measured
    tests = distilled.reference.test
    episode = tests[replayed(episode_of_each_step(tests))]
    cost = episode.steps if agent.interface.is_team else steps
    if distilled.env_steps + cost > (settings.max_env_steps or inf):
        log.info("--max-env-steps leaves no steps for the pictures of the replay.")
        return measured
    with closing(make_native(agent.interface.spec)) as env:
        pace = env.metadata.get("render_fps") or USUAL_STEPS_A_SECOND
    stride = min(ceil(pace / PICTURES_A_SECOND), ceil(steps / PICTURES))
    shown = range(0, min(steps, stride * PICTURES), stride)
    try:
        with bar("Filming the replay", 1):
            take = film(agent, episode.seed, shown, steps)
    except KeyboardInterrupt:  # all else is done, and is worth more than the pictures
        return measured
    trace = take.trace
    if labeller_for(agent.policy) is None:
        trace = replace(trace, labels=None, scores=None)
    pictures = {"stride": stride, "frames": [uri for step, uri in take.frames if step in shown]}
    pictures |= {} if take.seat is None else {"seat": take.seat}
    search = measured.result.search.replace(env_steps=distilled.env_steps + len(take.actions))
    return replace(
        measured,
        result=measured.result.replace(search=search),
        drawn=measured.drawn | {"replay": replay_of(labelled(agent.policy, trace)) | pictures},
    )
