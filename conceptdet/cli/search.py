from typing import Any

import click

from conceptdet.cli import options


@click.command()
@click.argument("all_of", metavar="[CONCEPT]...", nargs=-1)
@click.option("--any", "any_of", multiple=True, metavar="CONCEPT", help="At least one of these.")
@click.option("--none", "none_of", multiple=True, metavar="CONCEPT", help="None of these.")
@click.option("--like", metavar="IMAGE", help="Rank by similarity to this image.")
@options.index
@options.group_by
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=50,
    show_default=True,
    help="How many hits to give; 0 for all.",
)
@options.as_json
@options.report
@click.option("--no-thumbnails", is_flag=True, help="Put no pixels into the page.")
def search(as_json: bool, report: str | None, no_thumbnails: bool, **given: Any) -> None:
    """Find images by concept, or like an example.

    A hit has every CONCEPT, which is an id or a name.
    """
    import msgspec

    from conceptdet.labels.wording import printable
    from conceptdet.workflows.search import SearchJob, search, write_page

    job = SearchJob(**given)
    found = search(job)
    if report:
        write_page(job, found, report, thumbnails=not no_thumbnails)
    if as_json:
        click.echo(msgspec.json.encode(found).decode())
        return
    for hit in found.hits:
        group = [hit.group, str(hit.images)] if hit.group else []
        concepts = "; ".join(found.names.get(concept, concept) for concept in hit.concepts)
        click.echo("\t".join(map(printable, [f"{hit.score:.3f}", *group, hit.path, concepts])))
    more = "; --limit 0 gives all" if found.total > len(found.hits) else ""
    click.echo(f"{len(found.hits):,} of {found.total:,} hits{more}.", err=True)
