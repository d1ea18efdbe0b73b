"""The Kubernetes operator: turns TrainingJobs into pods."""
