"""`candy-bio train enhancer` and `train finder`. The work is in `candy_bio.baselines.training`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from candy_bio.core.errors import InputError
from candy_bio.scripts import options
from candy_bio.scripts.console import progress_bar, say
from candy_bio.scripts.options import option

SUBJECTS = 1000

Weights = Annotated[Path, option("--out", "-o", metavar="FILE", help="The ONNX file of weights to write.")]
Steps = Annotated[int, option(min=1, metavar="N", help="How many batches to train on.")]
Device = Annotated[
    str | None, option(metavar="cpu|cuda", help="Where to train. Default: the GPU if there is one.")
]


def enhancer(
    out: Weights = Path("enhancer.onnx"),
    images: Annotated[
        Path | None, option(metavar="DIR", help="A folder of your own images. Default: simulated hands.")
    ] = None,
    masks: Annotated[
        Path | None,
        option(
            metavar="DIR", help="A folder with each image's veins in white on black, under the same name."
        ),
    ] = None,
    anatomy: options.Anatomy = None,
    subjects: Annotated[
        int | None, option(metavar="N", help=f"How many people to simulate. Default: {SUBJECTS}.")
    ] = None,
    steps: Steps = 8000,
    seed: options.Seed = 0,
    device: Device = None,
) -> None:
    """Train the network that enhances veins for the candy pipeline.

    If the training is stopped, the same command resumes it.
    """
    from candy_bio.baselines.training import enhancer as training

    is_given = [value is not None for value in (images, masks, anatomy)]
    if any(is_given) and (not all(is_given) or subjects is not None):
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


def finder(
    name: Annotated[
        Literal["skin-finder", "hand-finder"],
        Argument(metavar="NAME", help="The network to train: skin-finder or hand-finder."),
    ],
    out: Weights,
    subjects: Annotated[int, option(metavar="N", help="How many people to simulate.")] = 1200,
    photographs: Annotated[
        Path | None,
        option(metavar="DIR", help="Also learn from these colour photographs of hands, with landmarks."),
    ] = None,
    images: Annotated[
        Path | None, option(metavar="DIR", help="Also learn from these pictures. For the skin finder only.")
    ] = None,
    masks: Annotated[
        Path | None, option(metavar="DIR", help="The skin of each of --images, white on black, named alike.")
    ] = None,
    start_from: Annotated[
        Path | None, option(metavar="FILE", help="Fine-tune these weights. Default: start from random ones.")
    ] = None,
    steps: Steps = 14000,
    seed: options.Seed = 0,
    device: Device = None,
) -> None:
    """Train one of the networks that find regions.

    It learns from simulated scenes. If the training is stopped, the same command resumes it.
    """
    from candy_bio.baselines.training.examples import paired_files
    from candy_bio.baselines.training.finders import train_finder

    if (images or masks) and not (images and masks and name == "skin-finder"):
        raise InputError("--images and --masks go together, and only the skin-finder can learn from them")
    masked = paired_files(images, masks) if images and masks else []
    with progress_bar() as progress:
        train_finder(
            name,
            out,
            subjects=subjects,
            steps=steps,
            photographs=photographs,
            masked=masked,
            start_from=start_from,
            seed=seed,
            device=device,
            progress=progress,
        )
    print(f"Wrote {out}. The region steps read {name}.onnx in candy_bio/imaging/regions.")
