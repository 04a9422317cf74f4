"""Write a small SIMULATED attack dataset, laid out as a researcher's own folder might be.

    python examples/make_attack_folder.py my-data

The pictures show the backs of hands. FOLDER/real/p01/left_1.png is a bona fide picture of person p01, and
FOLDER/laser/p01/left_1.png is an attack that copies that hand. The tutorial on attacks uses this folder.
"""

import argparse
from functools import partial
from pathlib import Path

import cv2

from candy_bio.simulation import display_attack, dorsal_catalogue, print_attack, retake

SPECIES = {
    "laser": partial(print_attack, printer="laser", paper="matte"),
    "photo": partial(print_attack, printer="photo-lab", paper="glossy"),
    "screen": partial(display_attack, artefact="laptop"),
}
BONA_FIDE_SHOTS = 2


def save(picture, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(file), picture)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=18)
    parser.add_argument("--attack-format", choices=["png", "jpg"], default="png")
    options = parser.parse_args()

    # Each hand gives its bona fide shots, and one more shot from which the attacks are made.
    catalogue = dorsal_catalogue(subjects=options.people)
    shots = catalogue[(catalogue["species"] == "") & (catalogue["capture"] <= BONA_FIDE_SHOTS + 1)]
    for seed, shot in enumerate(shots.itertuples()):
        picture = shot.source.load()
        person = f"p{int(shot.person):02}"
        if shot.capture <= BONA_FIDE_SHOTS:
            # `retake` passes the picture through the same simulated camera as the attacks.
            save(retake(picture, seed), options.folder / f"real/{person}/{shot.hand}_{shot.capture}.png")
            continue
        for species, attack in SPECIES.items():
            name = f"{species}/{person}/{shot.hand}_1.{options.attack_format}"
            save(attack(picture, seed=seed), options.folder / name)

    # This makes candy-bio mark every result as simulated. Real data needs no such file.
    (options.folder / "dataset.toml").write_text("format_version = 1\nsimulated = true\n")
    print(f"Wrote simulated pictures of {options.people} people to {options.folder}")


if __name__ == "__main__":
    main()
