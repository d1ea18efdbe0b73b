apiVersion: v2
name: rollcast
description: The operator for distributed reinforcement learning with TrainingJobs.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [reinforcement-learning, operator]
