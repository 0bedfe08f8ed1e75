"""Proofs that a tree keeps a rule, for one step and in every state of the space. Read `prove`."""

from protox_ray.trees.proof.prove import Proof, prove, why_unprovable
from protox_ray.trees.proof.space import StateSpace

__all__ = ["Proof", "StateSpace", "prove", "why_unprovable"]
