"""The Kubernetes operator, which runs TrainingJobs as pods.

Read `handlers.py` first. Its kopf handlers put a job on the work queue, and a worker then calls `reconciler.py`, which
reads the job's pods (`observe.py`), decides what to do (`plan.py`), saves the status, and does it (`apply.py`).
"""
