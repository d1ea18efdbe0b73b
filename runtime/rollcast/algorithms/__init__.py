"""The learning algorithms, one to a file, such as `ppo.py` and `sac.py`.

Each builds on `on_policy.py` or `off_policy.py`, and has its gradient step in torch in `autograd/`. Their settings, and
the registry that maps a job file's name to its algorithm, are in `rollcast/spec/algorithms.py`. Nothing here knows of
processes or messages.
"""
