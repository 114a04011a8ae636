"""The commands: their names, their help, and what they print."""

import io
import json
import sys
from pathlib import Path
from typing import Any

import click

from daskmds import __version__
from daskmds.cli import exits, options
from daskmds.cli.holding import Job


class _Group(click.Group):
    def invoke(self, context: click.Context) -> Any:
        for stream in sys.stdout, sys.stderr:  # a name that the terminal cannot spell must not fail a job
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # What a command leaves on the stack ends with the whole job, and learns whether that failed.
        with exits.statuses(), Job() as context.obj:
            status = super().invoke(context)
        context.exit(status)


@click.group(cls=_Group, epilog=exits.HELP, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Readable maps of long telemetry."""


def _do(job: str, as_json: bool = False, **given: Any) -> int:
    from daskmds.cli import clusters, jobs

    given = {name: value for name, value in given.items() if value is not None and value not in ((), {})}
    given |= {name: False for name in ("time", "header") if given.pop(f"no_{name}", False)}
    if job in ("monitor", "watch"):
        given["job"] = click.get_current_context().obj
    with clusters.joined(given.pop("scheduler", None), given.pop("worker_timeout", None)):
        summary = getattr(jobs, job)(**given)
    click.echo(json.dumps(summary.facts, indent=1, allow_nan=False) if as_json else "\n".join(summary.lines))
    if "error" in summary.facts:
        click.echo(f"Error: {summary.facts['error']}", err=True)
    return summary.status


@main.command()
@click.option("--out", default="daskmds-demo", show_default=True, metavar="FOLDER", help="Where to write.")
def demo(**given: Any) -> int:
    """Run the analyses on simulated data, and draw them."""
    return _do("demo", **given)


@main.command()
@options.inspection
def inspect(**given: Any) -> int:
    """Show how input is read, and the command to go on with.

    INPUT is files, folders, globs or URLs. Nothing is written.
    """
    return _do("inspect", **given)


@main.command()
@options.job
@options.series
@options.against
def profile(**given: Any) -> int:
    """Compute the matrix profile of a series.

    INPUT is files, folders, globs or URLs. Without any, it runs on what the store holds.
    """
    return _do("profile", **given)


@main.command("map")
@options.job
@options.series
@options.selection
def salient_map(**given: Any) -> int:
    """Find the recurring patterns of a series, and map them.

    INPUT is files, folders, globs or URLs. Without any, it runs on what the store holds.
    """
    return _do("salient_map", **given)


@main.command()
@options.search
def search(**given: Any) -> int:
    """Find where else a stretch of a series occurs.

    INPUT is files, folders, globs or URLs. Without any, it searches what the store holds.
    """
    return _do("search", **given)


@main.command()
@options.job
@click.option("--onto", required=True, metavar="STORE", help="The store that holds the map.")
@options.series_input
def project(**given: Any) -> int:
    """Find a map's families in other data, and place them on its axes.

    INPUT is files, folders, globs or URLs. Without any, it runs on what the store holds.
    """
    return _do("project", **given)


@main.command()
@options.job
@options.watch
def watch(**given: Any) -> int:
    """Judge each frame of a series against its past, and say what is unusual.

    INPUT is files, folders, globs or URLs. Without any, it runs on what the store holds.
    """
    return _do("watch", **given)


@main.command()
@click.argument("store")
def accept(**given: Any) -> int:
    """Close the open episodes of `watch` and `monitor`, and make the present their normal."""
    return _do("accept", **given)


@main.command()
@options.job
@options.records
@options.stream
def monitor(**given: Any) -> int:
    """Watch binary records frame by frame, and name what changes.

    INPUT is files, folders, globs or URLs. Without any, it runs on what the store holds.
    """
    return _do("monitor", **given)


@main.command()
@click.argument("store")
@click.option(
    "--out", required=True, multiple=True, metavar="FILE", help=".html, .png, .svg, .pdf or .csv. May be repeated."
)
@click.option("--color", help="family, time, season, hour, weekday or a carried column.")
@click.option(
    "--group", type=click.Choice(["salient", "stream", "watch", "profile"]), help="Which of the store's results."
)
@click.option("--view", help="One figure of a stream: map, dendrogram, mosaic, trajectories or timeline.")
def report(**given: Any) -> int:
    """Draw the result in a store."""
    return _do("report", **given)


@main.command()
@click.argument("store")
@options.as_json
def status(**given: Any) -> int:
    """Show a store's results and files, and how far a running job is."""
    return _do("status", **given)


@main.command()
@click.argument("store")
@click.option("--file", multiple=True, metavar="NAME", help="A file, as status lists it or by the end of its path.")
@click.option("--before", metavar="TIME", help="All rows before this time, such as 2024-03-01, in the store's zone.")
@options.flag("--dry-run", "Only say what would go.")
@options.flag("--yes", "On a terminal, do not ask first.")
def forget(**given: Any) -> int:
    """Drop a file, or all before a time, from a store's history."""
    return _do("forget", **given)


@main.command()
@click.argument("job", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
def run(job: Path) -> int:
    """Run the commands in a TOML job file."""
    from daskmds.cli import jobfile

    names = "profile", "map", "project", "watch", "monitor", "report", "search"
    return jobfile.run(job, {name: main.commands[name] for name in names})
