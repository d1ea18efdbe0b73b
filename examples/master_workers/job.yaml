# Your own programs as a job. On a cluster, build the Dockerfile beside this file and set spec.image.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: master-workers
spec:
  learner:
    command: [python, master.py]
  actor:
    replicas: 3
    command: [python, worker.py]
