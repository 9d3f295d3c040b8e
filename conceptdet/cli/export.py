from typing import Any

import click

from conceptdet.cli import options


@click.command()
@options.index
@options.run_file
@options.ids
@options.group_by
@options.run_form
def export(**given: Any) -> None:
    """Write an index's concepts as a run file."""
    from conceptdet.labels.wording import counted
    from conceptdet.workflows.export import ExportJob, export

    lines = export(ExportJob(**given))
    click.echo(f"{counted(lines, 'group' if given['group_by'] else 'image')}: {given['out']}")
