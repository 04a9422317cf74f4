"""Draw the figures of the pages on attack detection, the controls and the simulator. All are simulated.

Run it from the project's root: python docs/figures/attacks.py
The tutorials' own commands make why.png and preview.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy import fft, ndimage

from candy_bio.controls.measuring import layout_of
from candy_bio.imaging import photometric_stereo
from candy_bio.simulation import (
    ARTEFACTS,
    SPECIES,
    DorsalPresentation,
    Presentation,
    display_attack,
    dorsal_catalogue,
    print_attack,
    retake,
)

IMAGES = Path(__file__).parents[1] / "images"


def panels(rows: int, columns: int, inches: tuple[float, float]) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=inches, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    return figure, grid


def save(figure: Figure, name: str) -> None:
    """Write a PNG with a palette, which makes a smaller file."""
    figure.savefig(IMAGES / name, dpi=90)
    Image.open(IMAGES / name).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        IMAGES / name, optimize=True
    )


def back_of_a_hand() -> np.ndarray:
    return dorsal_catalogue(subjects=2).source.iloc[0].load()


def recapture() -> None:
    """A hand and three attacks on it, each with a close-up of the skin and the close-up's spectrum."""
    hand = back_of_a_hand()
    pictures = {
        "bona fide": retake(hand),
        "photocopy": print_attack(hand, "copier", "office"),
        "laptop screen": display_attack(hand, "laptop"),
        "photograph": print_attack(hand, "photo-lab", "glossy"),
    }
    row, column = np.round(ndimage.center_of_mass(hand)).astype(int)
    close_up = np.s_[row - 48 : row + 48, column - 48 : column + 48]
    window = np.outer(np.hanning(96), np.hanning(96))

    figure, grid = panels(3, len(pictures), (8.5, 6))
    for (whole, near, spectrum), (name, picture) in zip(grid.T, pictures.items(), strict=True):
        patch = picture[close_up].astype(float)
        power = np.abs(fft.fftshift(fft.fft2((patch - patch.mean()) * window))) ** 2
        whole.imshow(picture, cmap="gray", vmin=0, vmax=255)
        whole.set_title(name)
        near.imshow(patch[24:72, 24:72], cmap="gray")
        spectrum.imshow(np.log10(ndimage.uniform_filter(power, 2)), cmap="magma", vmin=3, vmax=6.5)
    for axes, label in zip(grid[:, 0], ["simulated picture", "close-up", "spectrum"], strict=True):
        axes.set_ylabel(label)
    save(figure, "recapture.png")


def photometric() -> None:
    """Two of the four frames of a hand, a print and a glove, and their normals and albedo."""
    species = {"simulated hand": "", "simulated print": "A2", "simulated glove": "B3"}
    figure, grid = panels(len(species), 4, (8.5, 5.2))
    for row, (label, name) in zip(grid, species.items(), strict=True):
        scene = Presentation(16, species=name)
        steps = [step for step in scene.rig.sequence if step.role == "photometric" and step.shot == 1]
        frames = [scene.render(scene.rig.camera("left"), step) for step in steps]
        normals, albedo = photometric_stereo(frames, [scene.rig.bank(s.banks[0]).direction for s in steps])
        is_lit = albedo > 0.03 * np.percentile(albedo, 99)
        row[0].imshow(frames[0], cmap="gray")
        row[1].imshow(frames[2], cmap="gray")
        row[2].imshow((normals + 1).clip(0, 2) / 2 * is_lit[..., None])
        row[3].imshow(albedo, cmap="gray", vmax=np.percentile(albedo, 99.9))
        row[0].set_ylabel(label)
    titles = ["lit from the top right", "lit from the bottom left", "normals", "albedo"]
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title)
    save(figure, "photometric.png")


def controls() -> None:
    """A hand and a print, each beside what the background control sees of it."""
    hand = back_of_a_hand()
    pictures = {"simulated hand": retake(hand), "simulated print": print_attack(hand, "laser", "matte")}
    figure, grid = panels(1, 4, (8.5, 2))
    for (whole, blanked), (name, picture) in zip(grid.reshape(2, 2), pictures.items(), strict=True):
        layout = layout_of(picture)
        whole.imshow(picture, cmap="gray", vmin=0, vmax=255)
        whole.set_title(name)
        blanked.set_facecolor("#9ecae1")
        blanked.imshow(np.where(layout.background, layout.levels, np.nan), cmap="gray", vmin=0, vmax=0.08)
        blanked.set_title("its background")
    save(figure, "controls.png")


def simulator() -> None:
    """A contact sheet of one hand under several lights, and of every attack species."""
    steps = {"850 nm": 0, "950 nm": 3, "one bank": 6, "colour": 14}
    tiles = {name: (Presentation(16), step) for name, step in steps.items()}
    tiles |= {name: (Presentation(16, species=name), 0) for name in SPECIES}
    tiles |= {name or "dorsal": (DorsalPresentation(1, species=name), 0) for name in ("", *ARTEFACTS)}
    sheet = Image.new("RGB", (7 * 200, 3 * 240))
    for place, (name, (scene, number)) in enumerate(tiles.items()):
        step = scene.rig.sequence[number]
        camera = scene.rig.cameras_for(step)[0]
        frame = scene.render(camera, step) >> camera.bit_depth - 8
        tile = Image.fromarray(frame.astype("uint8")).convert("RGB")
        left = camera.width / 2 - camera.position_mm[0] * 3 - camera.height / 2.4
        tile = tile.resize((200, 240), box=(left, 0, left + camera.height / 1.2, camera.height))
        ImageDraw.Draw(tile).text((5, 3), f"{name}, simulated", fill="orange", font_size=13)
        sheet.paste(tile, (place % 7 * 200, place // 7 * 240))
    sheet.save(IMAGES / "simulator.jpg", quality=85)


if __name__ == "__main__":
    recapture()
    photometric()
    controls()
    simulator()
