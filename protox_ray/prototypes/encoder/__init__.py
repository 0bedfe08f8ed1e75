"""From a state to its embedding, and how that is learnt."""
