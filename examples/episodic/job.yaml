# Your own agents and simulator as a job. On a cluster, build the Dockerfile beside this file and set spec.image.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: meeting
spec:
  learner:
    command: [python, meeting.py, learn]
  actor:
    replicas: 2
    command: [python, meeting.py, act]
  # On a cluster, this gives the learner a run folder for its checkpoint.
  storage: {size: 1Gi}
