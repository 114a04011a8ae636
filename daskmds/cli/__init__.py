"""The command line. It imports the scientific stack only once a command runs, so that help is instant."""

from daskmds.cli.commands import main

__all__ = ["main"]
