"""Training policies: one PPO trainer, and the methods that plug into it."""
