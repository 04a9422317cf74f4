import cv2
import numpy as np
import pytest

from candy_bio.baselines.training.hand_photographs import label_photograph, read_photographs
from candy_bio.baselines.training.region_examples import CLASSES, examples_from, masked_examples
from candy_bio.baselines.training.region_views import hand_input_and_target
from candy_bio.core.errors import InputError
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, open_network
from candy_bio.imaging.regions.views import VIEW
from candy_bio.simulation.truth import FOREARM, HAND, THUMB

SKIN, WALL = (200, 140, 110), (210, 210, 210)
FINGERS = [[(x, y) for y in (120, 80, 55, 35)] for x in (140, 115, 90, 65)]
LANDMARKS = np.vstack([[(105, 195), (140, 180), (160, 160), (180, 140), (195, 125)], *FINGERS]).astype(float)


def drawn_photograph():
    """A hand with the `LANDMARKS`, whose shadow falls on the wall beside it."""
    skin = np.zeros((220, 220), np.uint8)
    cv2.polylines(skin, [np.array(FINGERS[n]) for n in range(4)] + [LANDMARKS[1:5].astype(int)], False, 1, 16)
    skin[102:195, 57:149] = skin[195:, 75:135] = 1
    picture = np.full((220, 220, 3), WALL, np.uint8)
    picture[np.roll(skin, 9, axis=1) > 0] = 110
    picture[skin > 0] = SKIN
    return picture, skin > 0


def test_a_photograph_is_labelled_by_its_landmarks_and_its_shadow_is_left_out():
    picture, skin = drawn_photograph()
    labels = label_photograph(picture, LANDMARKS).labels
    assert np.mean((labels > 0) != skin) < 0.005
    assert [labels[60, x] for x in (140, 115, 90, 65)] == [1, 2, 3, 4]
    assert (labels[150, 100], labels[140, 180], labels[212, 105]) == (HAND, THUMB, FOREARM)


def test_photographs_give_inputs_and_targets(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), drawn_photograph()[0][..., ::-1])
    header = ",".join(f"{axis}{n}" for n in range(21) for axis in "xy")
    (tmp_path / "landmarks.csv").write_text(f"name,{header}\na,{','.join(map(str, LANDMARKS.flat))}\n")
    rng = np.random.default_rng(0)
    for example in examples_from("hand-finder", read_photographs(tmp_path), seed=0):
        view, target = hand_input_and_target(example, rng)
        assert view.shape == (3, *VIEW) and np.isfinite(view).all()
        np.testing.assert_allclose(target.sum(axis=0), 1)

    (tmp_path / "a.png").unlink()
    with pytest.raises(InputError, match=r"a in .* lacks a photograph"):
        read_photographs(tmp_path)
    (tmp_path / "landmarks.csv").write_text("name,x0\na,1\n")
    with pytest.raises(InputError, match="21 landmarks"):
        read_photographs(tmp_path)


def test_pictures_with_masks_are_repeated_with_their_skin_in_place(tmp_path):
    picture, skin = drawn_photograph()
    files = tmp_path / "image.png", tmp_path / "mask.png"
    cv2.imwrite(str(files[0]), picture)
    cv2.imwrite(str(files[1]), skin.astype(np.uint8))
    examples = list(masked_examples([files], count=3, seed=0))
    assert len({example.picture.tobytes() for example in examples}) == 3
    assert np.mean(cv2.resize(examples[0].classes, (220, 220)) != skin) < 0.03

    cv2.imwrite(str(files[1]), skin[1:].astype(np.uint8))
    with pytest.raises(InputError, match="must be equal"):
        list(masked_examples([files], count=3, seed=0))


def test_only_the_skin_finder_takes_masks(cli):
    assert "only the skin-finder" in cli("train", "finder", "hand-finder", "-o", "w", "--masks", ".").stderr


@pytest.mark.parametrize("finder", CLASSES)
def test_fine_tuning_starts_from_the_same_answers(finder):
    torch = pytest.importorskip("torch")
    from candy_bio.baselines.training import segmenter

    views = torch.randn(4, 3, *VIEW, generator=torch.Generator().manual_seed(0))
    network = segmenter.segmenter(CLASSES[finder], segmenter._WIDTHS[finder])
    segmenter.load_exported(network, SHIPPED_NETWORKS[finder], views)
    (shares,) = open_network(SHIPPED_NETWORKS[finder], finder).run(None, {"view": views[:1].numpy()})
    np.testing.assert_allclose(network(views[:1]).softmax(dim=1).detach(), shares, atol=1e-3)
