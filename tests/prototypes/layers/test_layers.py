import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from protox_ray.prototypes.layers.layers import PrototypeLayers

EMBEDDINGS = tensor([[0.0, 0.0], [3.0, 4.0], [10.0, 0.0], [12.0, 1.0]])
LABELS = tensor([0, 0, 1, 1])


def layers_at(prototypes, owners):
    """A doubles the first coordinate."""
    weights = torch.arange(2.0 * len(owners)).reshape(-1, 2)
    stretch, nowhere = tensor([[2.0, 0.0], [0.0, 1.0]]), torch.zeros(len(owners), dtype=int)
    return PrototypeLayers(stretch, tensor(prototypes), weights, tensor(owners), nowhere)


def test_layers_start_as_the_authors_do():
    layers = PrototypeLayers.start(EMBEDDINGS, LABELS, tensor([1, 2]), outputs=3)
    assert layers.isometry.tolist() == [[1, 0], [0, 1]]
    assert layers.weights.tolist() == [[1, -0.5, -0.5], [-0.5, 1, -0.5]]
    assert layers.distances(EMBEDDINGS[:1]).tolist() == [[5, 10]]


@pytest.mark.parametrize(
    ("term", "moved"),
    [
        ("cross_entropy", {"isometry", "prototypes", "weights"}),
        ("separation", {"isometry", "prototypes"}),
        ("clustering", {"isometry", "prototypes"}),
        ("representability", {"isometry", "prototypes"}),
        ("isometry", {"isometry"}),
    ],
)
def test_every_term_of_equation_7_moves_what_it_should(term, moved):
    layers = layers_at([[1.0, 1.0], [18.0, 2.0]], [0, 1])
    layers.terms(EMBEDDINGS, LABELS)[term].backward()
    found = {name for name, p in layers.named_parameters() if p.grad is not None and p.grad.any()}
    assert found == moved


@pytest.mark.parametrize(
    ("term", "direction"), [("clustering", -1), ("representability", -1), ("separation", 1)]
)
def test_a_prototype_is_drawn_to_its_own_states_and_driven_from_others(term, direction):
    layers = layers_at([[5.0, 0.0]], [0])
    label = tensor([int(term == "separation")])
    layers.terms(torch.zeros(1, 2), label)[term].backward()
    assert -layers.prototypes.grad[0, 0].sign() == direction


def test_projection_lands_on_the_nearest_state_of_the_prototypes_own_action():
    # After A the states are at (0, 0), (6, 4), (20, 0) and (24, 1).
    projected = layers_at([[19.0, 0.0], [13.0, 1.0]], [0, 1]).projected(EMBEDDINGS, LABELS)
    assert projected.sources.tolist() == [1, 2]
    assert projected.prototypes.tolist() == [[6, 4], [20, 0]]


def test_merging_sums_the_weights_of_rows_that_are_one_state():
    layers = layers_at([[0.0, 0.0], [20.0, 0.0], [0.0, 0.0]], [0, 1, 0])
    layers.sources = tensor([0, 1, 2])
    merged = layers.merged(identities=tensor([7, 3, 7]))
    assert merged.sources.tolist() == [0, 1]
    assert merged.weights.tolist() == [[0 + 4, 1 + 5], [2, 3]]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(0, 1000))
def test_merging_changes_no_evidence(rows, seed):
    random = torch.Generator().manual_seed(seed)
    layers = PrototypeLayers.start(EMBEDDINGS, LABELS, tensor(rows), outputs=2)
    layers.weights.data = torch.randn(len(rows), 2, generator=random)
    merged, asked = layers.merged(torch.arange(4)), 10 * torch.randn(5, 2, generator=random)
    assert len(merged) == len(set(rows))
    torch.testing.assert_close(merged(asked), layers(asked))
