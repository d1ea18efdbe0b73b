"""Turns an entry of the RL Baselines3 Zoo's hyperparameter files into a job. These are pure rules."""
