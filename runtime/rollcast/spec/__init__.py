"""The TrainingJob model: the one source of validation, the CRD and the reference page."""
