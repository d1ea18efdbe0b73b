"""Lets ALE's vector environment be recorded, although it cannot render.

ALE's single games can, but they start episodes differently, for example without pressing FIRE.
"""

from typing import Any

from gymnasium.vector import VectorEnv, VectorWrapper

SCREEN_SETTINGS: dict[str, Any] = {"grayscale": False, "img_height": 210, "img_width": 160, "stack_num": 1}


class WithScreen(VectorWrapper):
    """Steps a twin with SCREEN_SETTINGS, the same seeds and the same actions, whose observations are the frames."""

    def __init__(self, env: VectorEnv[Any, Any, Any], twin: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._twin, self._screens = twin, []  # type: ignore[var-annotated]

    def reset(self, **arguments: Any) -> Any:
        self._screens = self._twin.reset(**arguments)[0]
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> Any:
        self._screens = self._twin.step(actions)[0]
        return self.env.step(actions)

    def render(self) -> Any:
        return tuple(stack[0] for stack in self._screens)

    def close(self, **arguments: Any) -> None:
        self._twin.close()
        self.env.close(**arguments)
