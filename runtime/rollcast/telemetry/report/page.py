"""The report as one HTML page, which loads nothing and runs no script."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from rollcast.spec.paths import short_path
from rollcast.telemetry.report.family_tree import Member, family_of
from rollcast.telemetry.report.statistics import RESAMPLES
from rollcast.telemetry.report.tables import Cell, Table, format_cell
from rollcast.telemetry.runs import SweepSummary

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 64rem; margin: 2rem auto;
  padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere } h2 { font-size: 1.2rem; margin-top: 2.2rem }
img { max-width: 100% } p { color: #4a5568; max-width: 48rem } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .9rem .3rem 0; border-bottom: 1px solid #e2e6ee }
td { max-width: 28rem; overflow-wrap: break-word } th { border-bottom-color: #1c2330 }
summary { cursor: pointer; margin-top: 1rem } svg text { font: 12px system-ui, sans-serif; fill: #1c2330 }
"""
_LEAGUE_CAPTION = (
    "Each row is a version, with its Elo rating. Its cells have the wins, draws and losses against each earlier "
    "snapshot, in the training games that were played just before it. The first version is rated 1,000."
)
_ROW, _LEFT, _WIDTH, _LABEL_WIDTH = 20, 10, 720, 200
_WINNER_COLOUR, _OTHER_COLOUR = "#d9480f", "#8a94a6"


def page(
    title: str,
    figure: bytes,
    caption: str,
    results: Table,
    runs: Table,
    sweeps: Sequence[SweepSummary],
    leagues: Mapping[str, Table],
) -> str:
    """Returns the whole page. `figure` is an SVG of the curves, and `leagues` has a table for some runs' folders."""
    method = (
        f"A run's score is the metric's last value. The intervals are percentile bootstrap intervals over the runs, "
        f"from {RESAMPLES:,} resamples. With few runs they are too narrow, and with fewer than four the interquartile "
        "mean equals the mean. Only the settings that differ are shown."
    )
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">",
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body><h1>{escape(title)}</h1>",
        f'<h2>Curves</h2><img alt="The learning curves" src="data:image/svg+xml;base64,{b64encode(figure).decode()}">',
        f"<p>{escape(caption)}</p><h2>Results</h2>{_table(results)}<p>{method}</p>",
        f"<details><summary>Every run</summary>{_table(runs)}</details>",
        *(part for sweep in sweeps for part in _sweep_sections(sweep)),
        *([f"<h2>Leagues</h2><p>{_LEAGUE_CAPTION}</p>"] if leagues else []),
        *(
            f"<details{' open' * (not index)}><summary>{escape(name)}</summary>{_table(table)}</details>"
            for index, (name, table) in enumerate(leagues.items())
        ),
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _sweep_sections(sweep: SweepSummary) -> Iterator[str]:
    if failed := [trial for trial in sweep.trials if trial.phase == "Failed"]:
        rows: list[list[Cell]] = [[one.name, _values(one.parameters), one.message] for one in failed]
        yield f"<h2>Failed trials of {escape(sweep.name)}</h2><p>They are left out of the results.</p>"
        yield _table(Table(["trial", "parameters", "cause"], rows))
    if sweep.strategy == "pbt" and sweep.trials:
        members = family_of(sweep)
        yield f"<h2>Family tree of {escape(sweep.name)}</h2>"
        yield "<p>Each line is a candidate, from its fork to its last step. The winner's path is in orange.</p>"
        yield f'<div class="wide">{_tree(members)}</div>'
        if line := [one for one in members if one.wins]:
            paths = list(line[0].trial.parameters)
            rows = [
                [one.name, one.trial.fork_steps or 0, *(str(one.trial.parameters[p]) for p in paths)] for one in line
            ]
            yield "<p>The winner's schedule:</p>" + _table(
                Table(["candidate", "from step", *map(short_path, paths)], rows)
            )


def _tree(members: list[Member]) -> str:
    last = max(max(one.trial.steps for one in members), 1)
    handed_over = {one.parent: one.trial.fork_steps for one in members if one.wins}
    height = _ROW * (len(members) + 2)

    def x(steps: float) -> str:
        return f"{_LEFT + _WIDTH * steps / last:.1f}"

    def line(path: str, colour: str, width: int) -> str:
        return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'

    shapes, winning = [], []
    for row, one in enumerate(members, 1):
        trial, y = one.trial, row * _ROW
        start = f"M{x(trial.fork_steps or 0)} {y if one.parent is None else (one.parent + 1) * _ROW}V{y}"
        outcome = "failed" if trial.mean_score is None and trial.phase == "Failed" else format_cell(trial.mean_score)
        label = f'<text x="{float(x(trial.steps)) + 6}" y="{y + 4}">{escape(f"{one.name}  {outcome}")}</text>'
        tip = f"<title>{escape(_values(trial.parameters))}</title>"
        shapes.append(f"<g>{tip}{line(f'{start}H{x(trial.steps)}', _OTHER_COLOUR, 2)}{label}</g>")
        if one.wins:
            winning.append(line(f"{start}H{x(handed_over.get(row - 1) or trial.steps)}", _WINNER_COLOUR, 3))
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        text = f"{round(share * last):,}{' steps' * (share == 1)}"
        shapes.append(f'<text x="{x(share * last)}" y="{height - 2}" text-anchor="{anchor}">{text}</text>')
    axis = line(f"M{x(0)} {height - _ROW + 2}H{x(last)}", "#1c2330", 1)
    size = f'width="{_WIDTH + _LABEL_WIDTH}" height="{height + 4}"'
    return f'<svg role="img" aria-label="The family tree" {size}>{"".join([*shapes, *winning, axis])}</svg>'


def _values(parameters: dict[str, object]) -> str:
    return ", ".join(f"{short_path(path)}={value}" for path, value in parameters.items())


def _table(table: Table) -> str:
    def row(cells: Sequence[Cell], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(format_cell(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "\n".join(row(cells, "td") for cells in table.rows)
    return f'<div class="wide"><table><thead>{row(table.headings, "th")}</thead><tbody>\n{body}</tbody></table></div>'
