"""The episodic kit, for users who bring their own agents and simulator. It imports neither torch nor Gymnasium."""
