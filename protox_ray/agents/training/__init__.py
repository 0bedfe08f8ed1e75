"""Training an agent, with Stable-Baselines3 or RLlib."""
