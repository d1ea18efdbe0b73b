"""`spec.tracking`: the experiment trackers that get a run's settings, metrics and final policy."""

from typing import Annotated, Literal

from pydantic import Field

from rollcast.spec.base import Model, Text
from rollcast.spec.kubernetes import ObjectName

_Name = Annotated[Text, Field(min_length=1, max_length=250)]


class MLflow(Model):
    """An MLflow tracking server. It needs the extra `mlflow`."""

    uri: Annotated[str, Field(pattern=r"^[a-z][-+.a-z0-9]*(:\S+)?$", max_length=2048)] | None = None
    """The server's address, such as http://mlflow:5000. By default it is the variable MLFLOW_TRACKING_URI."""
    experiment: _Name = "rollcast"
    """The experiment that the run goes into. It is created if it does not exist."""


class Wandb(Model):
    """Weights & Biases. It needs the extra `wandb`."""

    project: _Name = "rollcast"
    """The project that the run goes into."""
    entity: _Name | None = None
    """The user or team that owns the project. By default it is that of the API key."""
    mode: Literal["online", "offline"] | None = None
    """`offline` writes to wandb/ in the run folder, for `wandb sync`. By default it is the variable WANDB_MODE."""


class Tracking(Model):
    """Experiment trackers. One that is down never stalls or fails the job."""

    mlflow: MLflow | None = None
    """An MLflow tracking server. `mlflow: {}` takes every default."""
    wandb: Wandb | None = None
    """Weights & Biases. `wandb: {}` takes every default."""
    run_name: _Name | None = None
    """The run's name in the trackers. By default it is the job's name."""
    credentials_secret: ObjectName | None = None
    """A Secret whose keys, such as WANDB_API_KEY, become the learner's environment variables. Kubernetes only."""

    @property
    def trackers(self) -> list[str]:
        """The trackers that the job uses. Each name is also that of a field here, an extra and a library."""
        return [name for name in ("mlflow", "wandb") if getattr(self, name)]
