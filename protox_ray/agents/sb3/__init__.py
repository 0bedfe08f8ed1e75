"""Stable-Baselines3 and sb3-contrib agents. Read `loading.py` first."""
