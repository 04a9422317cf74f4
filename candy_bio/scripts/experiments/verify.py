"""`candy-bio verify`."""

from typing import Annotated, Any

import typer

from candy_bio.scripts import options
from candy_bio.scripts.experiments.experiment import experiment_command

app = typer.Typer()


@app.command()
@experiment_command
def verify(
    protocols: Annotated[
        list[str],
        typer.Argument(
            metavar="PROTOCOL", help="P1 to P8, all, another name from `protocols list`, or a folder."
        ),
    ],
    impostors: options.Impostors = "3",
    rank: options.Rank = None,
    fuse: Annotated[
        bool,
        typer.Option("--fuse", help="Also judge people, by all their fingers or hands in these protocols."),
    ] = False,
) -> dict[str, Any]:
    """Run verification protocols and print their error rates.

    Built-in pipelines: ridge, candy, mc, wld, rlt, pc, gabor, sift, cnn and resnet.
    """
    return {
        "task": "verification",
        "protocols": protocols,
        "impostors": impostors,
        "rank": rank,
        "fuse": fuse,
    }
