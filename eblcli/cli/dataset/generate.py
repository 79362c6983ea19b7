from pathlib import Path

import click

from eblcli.display.output import wants_tables, write_json
from eblcli.errors import InputError

from .. import options


@click.command()
@click.argument("kind", default="shapes")
@options.assignments
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: datasets/KIND.")
@click.option(
    "--images", is_flag=True, help="Write plain PNG files: in class folders, or with their boxes or questions."
)
@options.force
@options.threads
@options.as_json
def generate(
    kind: str, assignments: tuple[str, ...], out: Path | None, images: bool, force: bool, threads: int, as_json: bool
) -> None:
    """Generate a dataset from a seed.

    KIND is shapes, scenes, babyai, linear, spirals, digit_strings or moving_shapes. The keys train, validation and test
    give the counts.

    \b
    Examples:
      ebl dataset generate shapes level=easy seed=1 train=5000
      ebl dataset generate babyai objects=2 rotation=false
      ebl dataset generate scenes --images --out scenes
    """
    from eblcli.config.overrides import from_assignments
    from eblcli.data.built.folder import reserved, write_built, write_images
    from eblcli.data.fitting import Input
    from eblcli.data.source import Data
    from eblcli.display.datasets import record_of, show_tables

    if "=" in kind:
        kind, assignments = "shapes", (kind, *assignments)
    data = Data.model_validate({"generate": {kind: from_assignments(assignments)}})
    assert data.generate
    if "validation" not in data.generate.model_fields_set:
        data.generate.validation = data.generate.train // 10
    folder = out or Path("datasets", data.generate.name)
    source = f"the generator {data.generate.name}"
    with reserved(folder, source, force):
        dataset = data.load(Input(), threads, divide=False)
        if images and not dataset.preparation.color:
            raise InputError(f"{data.generate.name} does not generate pictures. Leave out --images.")
        (write_images if images else write_built)(dataset, folder, source, force)
    (show_tables if wants_tables(as_json) else write_json)(record_of(dataset, folder))
