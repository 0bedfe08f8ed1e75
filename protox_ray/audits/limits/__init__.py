"""How much change a policy stands: `protox stress`."""
