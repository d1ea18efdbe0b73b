"""`rollcast export`: writes a policy as an ONNX model."""

from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, At, Best, RunLocation, atomic_file, fail, open_policy
from rollcast.errors import UnfixableError
from rollcast.extras import require


def export(
    location: RunLocation,
    onnx: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file to write.", show_default=False)],
    best: Best = False,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The agent whose policy to export, if the run has several.")
    ] = None,
    at: At = None,
) -> None:
    """Write a policy as an ONNX model that includes its observation normalization and action scaling."""
    require("onnx", "torch", "onnx", "onnxruntime")
    from rollcast.models.onnx_export import export_onnx

    weights, _ = open_policy(location, best=best, at=at)
    groups = weights.spec.env_spec.groups
    group_of = {name: index for index, group in enumerate(groups) if not group.script for name in group.agents}
    if agent not in group_of and (agent is not None or len(set(group_of.values())) > 1):
        fail(f"--agent should be one of {', '.join(list(group_of)[:20])}")
    try:
        model = export_onnx(weights, min(group_of.values()) if agent is None else group_of[agent])
    except UnfixableError as error:
        fail(str(error), EXIT_FAILED)
    with atomic_file(onnx) as temporary:
        temporary.write_bytes(model)
    print(f"Wrote {onnx}")
    _print_signature(model)


def _print_signature(model: bytes) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for direction, values in (("input ", session.get_inputs()), ("output", session.get_outputs())):
        for value in values:
            print(f"  {direction} {value.name}: {value.type[7:-1]} [{', '.join(map(str, value.shape))}]")
