import click

from conceptdet.cli import options


@click.command("train-autoencoder")
@options.images
@click.option("--out", required=True, metavar="DIR", help="Folder for the weights and the report.")
@click.option(
    "--config",
    default="autoencoder",
    show_default=True,
    metavar="PRESET|FILE",
    help="The paper's network, for a GPU, or autoencoder-small, for a CPU.",
)
@options.assignments
def train_autoencoder(images: str, out: str, config: str, assignments: tuple[str, ...]) -> None:
    """Train the sparse autoencoder. It needs no labels.

    It runs on this machine's GPUs, or its CPU, without Spark. The same command resumes a run that
    was stopped.
    """
    from conceptdet.workflows.train_autoencoder import train_on_folder

    click.echo(f"{train_on_folder(images, out, config, assignments).summary}: {out}")
