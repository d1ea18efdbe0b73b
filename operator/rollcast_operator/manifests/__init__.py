"""Pure functions that build the Kubernetes objects of a job."""
