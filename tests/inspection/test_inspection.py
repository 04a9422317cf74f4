import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio.core.errors import InputError


def titles(figure):
    return [axes.get_title() for axes in figure.get_axes()]


def inspect(study, *samples, **options):
    return candy_bio.inspect(*samples, pipeline=study.root / "toy.py", anatomy="finger", **options)


def in_protocol(study):
    return {"protocol": study.root / "protocol", "data": study.root / "images"}


def test_a_pair_shows_each_stage_and_its_score_however_it_is_named(study):
    files = study.image(0, 0), study.image(1, 2)
    expected = ["input", "region", "centre"] * 2 + [
        f"score {study.correlation((0, 0), (1, 2)):.4f} (not aligned)"
    ]
    assert titles(inspect(study, *files)) == expected
    assert titles(inspect(study, "0_0.png", "1_2", **in_protocol(study))) == expected
    assert titles(inspect(study, "0_0.png", files[1], **in_protocol(study))) == expected


def test_the_overlay_undoes_a_shift(study):
    veins = np.zeros((16, 16), np.uint8)
    veins[6, 5:10] = veins[6:9, 7] = 255
    cv2.imwrite(str(study.image(0, 0)), veins)
    cv2.imwrite(str(study.image(0, 1)), np.roll(veins, (2, -1), axis=(0, 1)))
    study.write_pipeline(
        "from candy_bio.baselines import MiuraMatcher\n"
        "pipeline = make_pipeline(Whole(), FunctionTransformer(lambda X: [Region(x, x >= 0) for x in X]), "
        "MiuraMatcher((3, 3)))"
    )
    overlay = inspect(study, study.image(0, 0), study.image(0, 1)).get_axes()[-1]
    assert overlay.get_title() == "score 0.5000"
    np.testing.assert_allclose(overlay.images[0].get_array(), np.dstack([veins / 255] * 3), atol=1e-6)


def test_a_rejected_sample_shows_the_step_and_its_reason(study):
    figure = candy_bio.inspect(study.image(0, 0), study.image(0, 1), anatomy="hand")
    said = [text.get_text() for axes in figure.get_axes() for text in axes.texts]
    assert len(said) == 2
    assert all(text.startswith('rejected by "region"') for text in said)


def test_a_name_that_leads_to_no_one_sample_is_refused(study):
    with pytest.raises(InputError, match=r"several templates; give a key: 0_0\.png, 4_0\.png"):
        inspect(study, "r0", **in_protocol(study))
    with pytest.raises(InputError, match=r'such as "0_0\.png"'):
        inspect(study, "nobody", **in_protocol(study))
    with pytest.raises(InputError, match=r"there is no file .*typo\.png"):
        inspect(study, study.image(0, 0), "typo.png")
    with pytest.raises(InputError, match="--anatomy"):
        candy_bio.inspect(study.image(0, 0))


def test_a_capture_shows_its_fingers_its_surface_or_a_detectors_steps(cli, tmp_path):
    cli("capture", "hands", "001", "--hand", "right", "--count", 1, "--simulate", "--no-prompt")
    [capture] = tmp_path.rglob("*.h5")
    figure = candy_bio.inspect(capture)
    assert figure.get_suptitle() == "ridge (simulated data)"
    assert titles(figure)[:4] == ["input", "region: index", "region: middle", "region: ring"]
    surface = [title.split()[0] for title in titles(candy_bio.inspect(capture, pad=True))]
    assert surface == ["light"] * 4 + ["normals", "albedo", "region", "histogram"]
    steps = titles(candy_bio.inspect(capture, pad=True, pipeline="lbp-svm"))
    assert steps == ["input", "region", "features (59,)"]
