"""Job files: a TOML table for each command, with its options as keys."""

import tomllib
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

import click

from daskmds.cli import clusters
from daskmds.cli.exits import CHANGED
from daskmds.errors import InputError, refuse_unknown


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _words(name: str, command: click.Command, table: dict[str, Any]) -> list[str]:
    """The table as a command line, so that both are checked by the same rules."""
    parameters = {parameter.opts[0].lstrip("-").replace("-", "_"): parameter for parameter in command.params}
    table = {key.replace("-", "_"): value for key, value in table.items()}
    refuse_unknown(table, list(parameters), f"[{name}]")
    words: list[str] = []
    arguments: list[str] = []
    for key, value in table.items():
        parameter = parameters[key]
        values = [f"{k}={v}" for k in value for v in _listed(value[k])] if isinstance(value, dict) else _listed(value)
        if not isinstance(parameter, click.Option):
            arguments += map(str, values)
        elif parameter.is_flag:
            if not isinstance(value, bool):
                raise InputError(f"{key} in [{name}] must be true or false, not {value!r}.")
            words += parameter.opts[:1] if value else parameter.secondary_opts[:1]
        elif key in ("time", "header", "record", "end", "state", "reference"):
            words.append(f"--no-{key}" if value is False else f"--{key}={','.join(map(str, values))}")
        elif len(values) == 1 or parameter.multiple:
            words += [f"{parameter.opts[0]}={one}" for one in values]
        else:
            raise InputError(f"{key} in [{name}] takes one value, not {value!r}.")
    return [*words, "--", *arguments]


def run(path: Path, commands: dict[str, click.Command]) -> int:
    """Check every table, then run them in the order of `commands`. Paths count from the job file's folder."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    refuse_unknown(tables, [*commands, "cluster"], path.name)
    wanted = [(name, table) for name in commands for table in _listed(tables.get(name, []))]
    if not wanted or not all(isinstance(table, dict) for _, table in [*wanted, ("", tables.get("cluster", {}))]):
        raise InputError(f"{path} needs a table for each command, such as [map], with its options as keys.")
    steps, store = [], None
    for name, own in wanted:
        table = ({"store": store} if name == "report" and store else {}) | own
        store = table.get("store")
        if name != "report" and not table.keys() & {"input", "store"}:
            raise InputError(f"[{name}] of {path.name} needs INPUT, as the key input.")
        try:
            steps.append(
                commands[name].make_context(
                    name, _words(name, commands[name], table), obj=click.get_current_context().obj
                )
            )
        except click.UsageError as error:
            raise InputError(f"In [{name}] of {path.name}: {error.format_message()}") from None
    with chdir(path.parent), clusters.started(tables["cluster"]) if "cluster" in tables else nullcontext():
        statuses = [step.command.invoke(step) for step in steps]
    return CHANGED if CHANGED in statuses else max(statuses)
