"""Draws docs/images/simulator.jpg into the current folder."""

from PIL import Image, ImageDraw

from candy_bio.simulation import ARTEFACTS, SPECIES, DorsalPresentation, Presentation

tiles = {
    name: (Presentation(16), step)
    for name, step in {"850 nm": 0, "950 nm": 3, "one bank": 6, "colour": 14}.items()
}
tiles |= {name: (Presentation(16, species=name), 0) for name in SPECIES}
tiles |= {name or "dorsal": (DorsalPresentation(1, species=name), 0) for name in ("", *ARTEFACTS)}
sheet = Image.new("RGB", (7 * 200, 3 * 240))
for place, (name, (scene, number)) in enumerate(tiles.items()):
    step = scene.rig.sequence[number]
    camera = scene.rig.cameras_for(step)[0]
    tile = Image.fromarray((scene.render(camera, step) >> camera.bit_depth - 8).astype("uint8")).convert(
        "RGB"
    )
    left = camera.width / 2 - camera.position_mm[0] * 3 - camera.height / 2.4
    tile = tile.resize((200, 240), box=(left, 0, left + camera.height / 1.2, camera.height))
    ImageDraw.Draw(tile).text((5, 3), f"{name}, simulated", fill="orange", font_size=13)
    sheet.paste(tile, (place % 7 * 200, place // 7 * 240))
sheet.save("simulator.jpg", quality=85)
