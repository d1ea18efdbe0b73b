"""Pure rules that decide which jobs may have which pods, when there is not enough capacity for all.

A job's *core* is its Redis, its learners and `minimalPeers` actors. Its other actors and its evaluators are *spare*.

- `resources` says what a pod takes from a quota, and `members` which of a job's components are in its core.
- `turns` compares the demands of all jobs, and gives each its turn.
- `admission` decides what one job does with its turn, and when it gives an incomplete core back.
- `kueue` asks Kueue first, for a job that has its queue label.
"""
