"""The rules by which a job is started, restarted and ended.

A supervisor is the program that applies them: the local runner on one machine, and the operator on a cluster. Nothing
here has a clock, a socket or a client, so the two cannot disagree. Start with `supervision.advance`.
"""
