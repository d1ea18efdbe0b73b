from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def mlp_forward(
    sizes: tuple[int, ...], tanh: bool, parameters: _Array, inputs: _Array, hidden: _Array, outputs: _Array, /
) -> None: ...
def mlp_backward(
    sizes: tuple[int, ...],
    tanh: bool,
    parameters: _Array,
    inputs: _Array,
    hidden: _Array,
    output_gradient: _Array,
    scratch: _Array,
    gradient: _Array | None,
    input_gradient: _Array | None,
    /,
) -> None: ...
def matmul(a: _Array, b: _Array, result: _Array, /) -> None: ...
def apply(function: int, values: _Array, results: _Array, /) -> None: ...
def softmax(logits: _Array, probabilities: _Array, logs: _Array, entropies: _Array, /) -> None: ...
def sample(logits: _Array, uniforms: _Array, choices: _Array, logs: _Array, /) -> None: ...
def adam(
    weights: _Array,
    gradient: _Array,
    means: _Array,
    squares: _Array,
    step: int,
    learning_rate: float,
    epsilon: float,
    max_norm: float,
    /,
) -> None: ...
def lerp(targets: _Array, sources: _Array, share: float, /) -> None: ...
def set_threads(count: int, /) -> None: ...
def instruction_sets() -> tuple[str, ...]: ...
def use_instruction_set(name: str, /) -> None: ...
