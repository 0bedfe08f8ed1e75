"""Learners and DAgger, made as a search makes them."""

from dataclasses import replace

from protox_ray.envs.observations.spaces import plain_features
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.settings import TreeSettings


def learner_of(samples, actions, permitted=None, **settings):
    """Unless something else is `permitted`, every column is a number that may be read."""
    features = plain_features([f"x{column}" for column in range(samples.states.shape[1])])
    learner = learner_for(features, actions, TreeSettings(**{"candidates": 1} | settings))
    return replace(learner, permitted=permitted or learner.permitted)


def grown(samples, actions, depth, learner, permitted=None, number=0):
    made = learner_of(samples, actions, permitted, learner=learner)
    return made.fit(samples, Attempt(0, depth, number))[0]
