"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

images = click.option("--images", required=True, metavar="DIR", help="Folder of images.")
model = click.option("--model", required=True, metavar="DIR", help="Folder that `train` wrote.")
names = click.option("--names", metavar="FILE", help="Two columns: a concept and its name.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
report = click.option("--report", metavar="FILE.html", help="Also write a self-contained page.")
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change one setting."
)


def spark(command: Command) -> Command:
    """`--master` and `--cache`."""
    master = click.option(
        "--master",
        metavar="URL",
        help="Spark master, or sc:// for Spark Connect. [default: spark-submit's, else all cores]",
    )
    cache = click.option(
        "--cache",
        metavar="DIR",
        help="Feature cache; shared storage on a cluster. [default: .conceptdet]",
    )
    return master(cache(command))
