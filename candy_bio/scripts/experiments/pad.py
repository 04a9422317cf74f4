"""`candy-bio pad`."""

from typing import Annotated, Any

import typer

from candy_bio.scripts.experiments.experiment import experiment_command

app = typer.Typer()


@app.command()
@experiment_command
def pad(
    protocols: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROTOCOL", help="Names from `protocols list`, or folders. Default: candy."),
    ] = None,
    level: Annotated[
        str | None, typer.Option(metavar="A|B", help="Judge only this level's species. Training uses all.")
    ] = None,
) -> dict[str, Any]:
    """Train and test presentation attack detection (PAD).

    Built-in pipelines: normals-gmm, multicue, multicue-one-class, hog-svm, lbp-svm and resnet.
    """
    return {"task": "pad", "protocols": protocols or ["candy"], "level": level}
