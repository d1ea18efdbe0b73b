"""The kit for people who bring their own agents and simulator. It imports neither torch nor Gymnasium."""
