"""The command line. Modules import the library only when a command runs, so `--help` is fast."""

from nearkin.cli.app import main

__all__ = ["main"]
