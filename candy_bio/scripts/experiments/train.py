"""`candy-bio train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from candy_bio.core.errors import InputError
from candy_bio.scripts import options
from candy_bio.scripts.console import progress_bar, say

SUBJECTS = 1000

Steps = Annotated[int, typer.Option(min=1, metavar="N", help="Batches to learn from.")]
Device = Annotated[str | None, typer.Option(metavar="cpu|cuda", help="Default: the GPU if there is one.")]

app = typer.Typer(name="train", help="Train a network. Needs the torch extra.", no_args_is_help=True)


@app.command()
def enhancer(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The weights file to write.")
    ] = Path("enhancer.onnx"),
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder of your images. Default: simulated hands.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder of their veins, white on black, named alike.")
    ] = None,
    anatomy: options.Anatomy = None,
    subjects: Annotated[
        int | None, typer.Option(metavar="N", help=f"How many people to simulate. Default: {SUBJECTS}.")
    ] = None,
    steps: Steps = 8000,
    seed: options.Seed = 0,
    device: Device = None,
) -> None:
    """Train the vein enhancer. If it is stopped, the same command resumes it."""
    from candy_bio.baselines.training import enhancer as training

    own = [option is not None for option in (images, masks, anatomy)]
    if any(own) and (not all(own) or subjects is not None):
        raise InputError(
            "for your own images give --images, --masks and --anatomy together, and no --subjects"
        )
    training.check_training(out, device)
    with progress_bar() as progress:
        if images and masks and anatomy:
            examples = training.read_examples(images, masks, anatomy, progress)
        else:
            examples = training.simulate_examples(SUBJECTS if subjects is None else subjects, seed, progress)
        for skipped in examples.skipped:
            say(f"Left out {skipped}")
        training.train_enhancer(out, examples, steps=steps, seed=seed, device=device, progress=progress)
    print(f"Wrote {out}, trained on {len(examples.regions):,} regions of {examples.source}.")
    print(f"Use it with: --pipeline candy --set enhancer__weights={out}")


@app.command()
def finder(
    name: Annotated[Literal["skin-finder", "hand-finder"], typer.Argument(help="Which of the two.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The weights file to write.")],
    subjects: Annotated[int, typer.Option(metavar="N", help="People to simulate.")] = 1200,
    photographs: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Also learn from these colour photographs of hands, with landmarks."
        ),
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fine-tune these weights. Default: random weights.")
    ] = None,
    steps: Steps = 14000,
    seed: options.Seed = 0,
    device: Device = None,
) -> None:
    """Train one of the networks that find regions. If it is stopped, the same command resumes it."""
    from candy_bio.baselines.training.finders import train_finder

    with progress_bar() as progress:
        train_finder(
            name,
            out,
            subjects=subjects,
            steps=steps,
            photographs=photographs,
            start_from=start_from,
            seed=seed,
            device=device,
            progress=progress,
        )
    print(f"Wrote {out}. The region steps read {name}.onnx in candy_bio/imaging/regions.")
