"""The entry point of the command line. A command imports heavy libraries only when it runs, so `--help` is quick."""

import sys
from typing import Annotated

import typer

from rollcast.cli import (
    check,
    evaluate,
    export,
    fetch,
    fork,
    import_zoo,
    init,
    list_jobs,
    logs,
    plot,
    report,
    retry,
    run,
    scale,
    schema,
    status,
    submit,
    validate,
    verify,
)
from rollcast.cli.common import EXIT_BAD_INPUT
from rollcast.extras import MissingExtraError
from rollcast.version import __version__

app = typer.Typer(
    help="Run distributed reinforcement learning jobs on this machine or on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (init.init, run.run, validate.validate, check.check, scale.scale, schema.schema, import_zoo.import_zoo):
    app.command()(command)
for folder_command in (evaluate.evaluate, plot.plot, report.report, export.export, fork.fork, verify.verify):
    app.command(rich_help_panel="With a run folder")(folder_command)
for cluster_command in (submit.submit, status.status, logs.logs, fetch.fetch, retry.retry):
    app.command(rich_help_panel="On a cluster")(cluster_command)
app.command("list", rich_help_panel="On a cluster")(list_jobs.list_jobs)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rollcast {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command that the process's arguments name."""
    try:
        app()
    except MissingExtraError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
