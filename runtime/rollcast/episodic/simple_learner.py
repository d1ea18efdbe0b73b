"""`SimpleLearner`, the kit's training loop: run an episode, train the agents, and write a checkpoint."""

import logging
import os
import secrets
import sys
from collections import deque
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, cast

from rollcast.episodic.agent_manager import AgentManager, as_manager
from rollcast.episodic.errors import ModelFileError
from rollcast.episodic.files import CheckpointFile, Folder
from rollcast.episodic.introspection import accepts, require_method
from rollcast.episodic.protocol import Actor, RolloutMode, checked_result, whole_number
from rollcast.episodic.scheduler import Scheduler
from rollcast.lifecycle import variables

# A random first seed is below this, which leaves room for 2^30 episodes below 2^31, the limit of some simulators.
_RANDOM_SEEDS = 2**30


class SimpleLearner:
    """Trains agents on the episodes that an actor runs.

    With `checkpoint_dir`, a program that is started again resumes from its checkpoint. It runs from its beginning, but
    the episodes and tests that the checkpoint covers return their saved performance instead of being run.

    Args:
        agent_manager: The agents to train, as an `AgentManager` or a dict by id.
        actor: What runs the episodes, such as a `SimpleActor` or an `ActorProxy`.
        scheduler: The number of episodes and their exploration parameters. `learn` needs one. As in MARO 0.1, the
            third argument may be the logger instead.
        logger: The logger to use instead of `rollcast.episodic`.
        seed: The seed of the first episode. Later episodes count up from it. By default, it is random.
        trainable_agents: Another name for `agent_manager`.
        checkpoint_dir: The folder to save checkpoints in, and to resume from.
        checkpoint_every: The number of training episodes between checkpoints.

    Raises:
        ModelFileError: The checkpoint is damaged, or is from a run with another seed or other agents.
    """

    def __init__(
        self,
        agent_manager: AgentManager | Mapping[Any, Any] | None = None,
        actor: Actor | None = None,
        scheduler: Scheduler | logging.Logger | None = None,
        logger: logging.Logger | None = None,
        seed: int | None = None,
        *,
        trainable_agents: AgentManager | Mapping[Any, Any] | None = None,
        checkpoint_dir: Folder | None = None,
        checkpoint_every: int = 1,
    ) -> None:
        self.agent_manager = as_manager(agent_manager=agent_manager, trainable_agents=trainable_agents)
        """The `AgentManager` of the agents that are trained."""
        self._actor, self._actor_roll_out = actor, require_method(actor, "actor", "roll_out")
        if logger is None and not isinstance(scheduler, Scheduler) and hasattr(scheduler, "info"):
            scheduler, logger = None, cast(logging.Logger, scheduler)
        if not isinstance(scheduler, Scheduler | None):
            raise TypeError(f"scheduler should be a Scheduler; found {scheduler!r:.80}")
        self._scheduler = scheduler
        self._log = logger or logging.getLogger("rollcast.episodic")
        self._seed = None if seed is None else whole_number("seed", seed)
        self._next_seed = secrets.randbelow(_RANDOM_SEEDS) if self._seed is None else self._seed
        self._every = whole_number("checkpoint_every", checkpoint_every, 1)
        self._performances: list[Any] = []
        self._tests: list[tuple[int, Any]] = []
        """For each test, the number of episodes that came before it, and its performance."""
        self._saved_tests: deque[tuple[int, Any]] = deque()
        self._episode = 0
        """The position of this process in its schedule. After a resume, it starts behind `_performances`."""
        self._file = None if checkpoint_dir is None else CheckpointFile.open(checkpoint_dir)
        if self._file:
            self._resume(self._file)
        elif int(os.environ.get(variables.INCARNATION, 0)) > 1:
            self._log.warning("the learner was restarted, and starts over because it has no checkpoint_dir")

    @property
    def trainable_agents(self) -> AgentManager:
        """Another name for `agent_manager`."""
        return self.agent_manager

    def learn(self) -> None:
        """Trains until the scheduler ends.

        Raises:
            ValueError: There is no scheduler.
        """
        if self._scheduler is None:
            raise ValueError("learn() needs a scheduler; without one, call train(total_episodes)")
        self._run_schedule(self._scheduler, None)

    def train(self, total_episodes: int) -> None:
        """Trains for this many episodes, or for fewer if there is a scheduler and it ends sooner."""
        episodes = whole_number("total_episodes", total_episodes)
        self._run_schedule(self._scheduler or Scheduler(episodes), episodes)

    def test(self) -> Any:
        """Has the actor run an episode without exploration or training, and returns its performance."""
        if self._saved_tests and self._saved_tests[0][0] == self._episode:
            return self._saved_tests.popleft()[1]  # Running it again would use later episodes' seeds.
        performance, _ = self._roll_out(RolloutMode.TEST, None)
        self._tests.append((self._episode, performance))
        self._log.info("test: performance %s", performance)
        self._save()
        return performance

    def exit(self, code: int | None = None) -> None:
        """Stops the workers and releases the checkpoint folder. If `code` is given, the process exits with it."""
        self._actor_roll_out(RolloutMode.EXIT)
        if self._file:
            self._file.close()
        if code is not None:
            sys.exit(code)

    def load_models(self, dir_path: Folder) -> None:
        """Loads the models that `dump_models` wrote to this folder.

        While a resumed program catches up with its checkpoint, this only logs a warning, because the checkpoint's
        models are newer.
        """
        if self._catching_up:
            self._log.warning("not loading %s: the checkpoint's models are from later in this program", dir_path)
        else:
            self.agent_manager.load_models_from_files(dir_path)

    def dump_models(self, dir_path: Folder) -> None:
        """Writes the models of all agents to this folder.

        While a resumed program catches up with its checkpoint, a folder that it wrote after an earlier episode is left
        as it is.
        """
        if self._episode and self._catching_up and Path(dir_path).exists():
            self._log.warning("not replacing %s: the checkpoint's models are from later in this program", dir_path)
        else:
            self.agent_manager.dump_models(dir_path)

    @property
    def _catching_up(self) -> bool:
        return self._episode < len(self._performances)

    def _run_schedule(self, scheduler: Scheduler, episodes: int | None) -> None:
        for exploration in islice(scheduler, episodes):
            # A resumed program starts from its beginning. Schedulers, checkers and explorers are given the saved
            # performances, which restores whatever state they have.
            if not self._catching_up:
                self._learn_once(exploration)
            performance = self._performances[self._episode]
            self._episode += 1
            scheduler.record_performance(performance)
            self.agent_manager.update_epsilon(performance)
        self._save()

    def _learn_once(self, exploration: Any) -> None:
        agents = self.agent_manager
        if exploration is None and agents.explorer is not None:
            exploration = agents.explorer.epsilon
        performance, experience = self._roll_out(RolloutMode.TRAIN, exploration)
        # A subclass may define train(experiences_by_agent), or store_experiences with train().
        if accepts(agents.train):
            agents.store_experiences({} if experience is None else experience)
            agents.train()
        else:
            agents.train(experience)
        self._performances.append(performance)
        if len(self._performances) % self._every == 0:
            self._save()
        self._log.info("episode %d: performance %s, exploration %s", self._episode, performance, exploration)

    def _roll_out(self, mode: RolloutMode, exploration: Any) -> tuple[Any, Any]:
        shared = getattr(self._actor, "inference_agents", None) is self.agent_manager
        models = None if shared else self.agent_manager.get_models()
        try:
            result = self._actor_roll_out(mode, models=models, epsilon_dict=exploration, seed=self._next_seed)
        finally:
            self._next_seed += max(getattr(self._actor, "seeds_used", 1), 1)
        return checked_result(result)

    def _save(self) -> None:
        if self._file:
            state = {
                "seed": self._seed,
                "nextSeed": self._next_seed,
                "performances": self._performances,
                "tests": self._tests,
                "models": self.agent_manager.get_models(),
                "states": self.agent_manager.get_states(),
            }
            self._file.write(state)

    def _resume(self, file: CheckpointFile) -> None:
        if (state := file.read()) is None:
            return
        ours = {"seed": self._seed, "agents": set(self.agent_manager.get_models())}
        for name, saved in {"seed": state["seed"], "agents": set(state["models"])}.items():
            if saved != ours[name]:
                raise ModelFileError(
                    f"{file.path} is of a run with {name} {saved}, not {ours[name]}; use another checkpoint_dir"
                )
        self.agent_manager.load_models(state["models"])
        self.agent_manager.load_states(state["states"])
        self._next_seed, self._performances = state["nextSeed"], state["performances"]
        self._tests = state.get("tests", [])
        self._saved_tests.extend(self._tests)
        self._log.info("resuming after %d episodes, from %s", len(self._performances), file.path)
