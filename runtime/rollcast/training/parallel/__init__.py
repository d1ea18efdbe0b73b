"""Data-parallel learning. Learner 0 runs the job, and the other learners, its followers, make each update with it.

They form a messaging group of their own, which carries the state and the rollouts, and whose heartbeats say who is
alive. Gradients go through torch.distributed.
"""
