"""Frozen backbones, their heads and their matcher, alone and in a run."""

import json

import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio import InputError
from candy_bio.baselines import AlignedCosineMatcher, Cnn, CnnClassifier, TrainingSet
from candy_bio.baselines.learning import frozen, hub
from candy_bio.core.progress import Announcement
from candy_bio.protocols import make_verification_protocol

RANDOM = np.random.default_rng(0)


def smooth(*shape, sigma=2.0):
    return cv2.GaussianBlur(RANDOM.normal(size=shape), None, sigma)


def test_the_aligned_cosine_is_that_of_brute_force():
    first = np.zeros((2, 10, 20))
    first[:, 3:7, 6:14] = RANDOM.normal(size=(2, 4, 8))
    second = np.roll(first, (2, -5), (1, 2))
    rigid = AlignedCosineMatcher(max_angle=0, max_scale=1)
    assert rigid.compare([first], [second]) == pytest.approx(1 / np.sqrt(0.8 * 0.75), rel=1e-5)
    other = RANDOM.normal(size=first.shape)
    cosine = (first * other).sum() / np.linalg.norm(first) / np.linalg.norm(other)
    assert rigid.set_params(max_shift=0).compare([first], [other]) == pytest.approx(cosine, abs=1e-6)


def test_the_aligned_cosine_undoes_a_turn_and_a_scale_in_blocks_of_any_size():
    maps = np.array([smooth(16, 16, 4, sigma=1).transpose(2, 0, 1) for _ in range(20)], np.float32)
    pose = cv2.getRotationMatrix2D((7.5, 7.5), 10, 1.18)
    moved = [
        [cv2.warpAffine(channel, pose, (16, 16), flags=cv2.INTER_CUBIC) for channel in one] for one in maps
    ]
    scores = AlignedCosineMatcher().compare(maps, moved * 7)
    np.testing.assert_allclose(scores.diagonal(), 1, atol=1e-4)
    np.testing.assert_allclose(
        scores[18:19, 139:], AlignedCosineMatcher().compare(maps[18:19], moved[19:]), 1e-4
    )
    assert AlignedCosineMatcher().compare([np.zeros((4, 16, 16))], moved[:1]) == 0


def test_the_head_keeps_what_a_subjects_pictures_share_and_drops_louder_noise():
    def visit(pattern):
        shifted = np.roll(pattern, RANDOM.integers(-1, 2, 2), (1, 2))
        noise = RANDOM.normal(size=(48, 8, 8)) * 1.2
        return {"map": np.concatenate([shifted, noise]).astype(np.float32), "skin": np.ones((8, 8), "f")}

    mixing = RANDOM.normal(size=(48, 16)) / 4
    patterns = [np.tensordot(mixing, RANDOM.normal(size=(16, 8, 8)), 1) for _ in range(30)]
    samples = TrainingSet.of([visit(one) for one in patterns * 3], list(range(30)) * 3)
    strongest = frozen.fit_verification_head(samples)["projection"][-16:]
    assert np.square(strongest[:, :48]).sum() > 10 * np.square(strongest[:, 48:]).sum()


@pytest.mark.parametrize("pictures_each", [1, 2])
def test_a_frozen_transformer_tells_new_subjects_apart(save_model, pictures_each):
    _, folder = save_model("dinov2")
    patterns = [0.5 + smooth(64, 96, sigma=4) for _ in range(12)]
    first, second = ([one + RANDOM.normal(0, 0.003, one.shape) for one in patterns] for _ in range(2))
    training = (first[:6] + second[:6])[: 6 * pictures_each]
    step = Cnn(steps=0, backbone=folder).fit(training, list("abcdef") * pictures_each)
    scores = AlignedCosineMatcher().compare(step.transform(first[6:]), step.transform(second[6:]))
    assert scores.diagonal().min() > scores[~np.eye(6, dtype=bool)].max()


def test_a_transformer_can_be_fine_tuned(save_model):
    model, folder = save_model("dinov2")
    regions = [0.5 + smooth(64, 64) for _ in range(4)]
    step = Cnn(steps=2, batch_size=4, backbone=folder).fit(regions, list("aabb"))
    assert step.transform(regions)[0].shape == (32, 6, 6)
    assert (
        0
        < abs(step.weights_["embeddings.cls_token"] - model.dinov2.embeddings.cls_token.data.numpy()).max()
        < 0.01
    )


def test_a_frozen_classifier_learns_a_texture(backbone):
    real, printed = ([smooth(40, 40, sigma=sigma) for _ in range(12)] for sigma in (3, 0.5))
    step = CnnClassifier(steps=0, backbone=backbone, size=40).fit(real[:8] + printed[:3], [1] * 8 + [0] * 3)
    assert step.predict(real[8:] + printed[8:]).tolist() == [1] * 4 + [0] * 4


def test_settings_that_a_frozen_backbone_cannot_use_are_refused(backbone):
    regions = [smooth(32, 32)] * 2
    with pytest.raises(InputError, match="name a backbone"):
        Cnn(steps=0).fit(regions, list("ab"))
    with pytest.raises(InputError, match="leave learning_rate out"):
        Cnn(steps=0, backbone=backbone, learning_rate=0.1).fit(regions, list("ab"))


@pytest.fixture
def crops(tmp_path):
    """The options of a run on 12 people, with three pictures of each."""
    (folder := tmp_path / "images").mkdir()
    for person in range(12):
        pattern = smooth(64, 64)
        for shot in range(3):
            picture = 128 + 250 * pattern + RANDOM.normal(0, 3, pattern.shape)
            cv2.imwrite(str(folder / f"{person}_{shot}.png"), picture.clip(0, 255).astype(np.uint8))
    (folder / "dataset.toml").write_text(
        'format_version = 1\npattern = "{person}_{shot}.png"\nanatomy = "crop"\n'
    )
    return make_verification_protocol(folder, anatomy="crop")


def test_folds_and_seeds_run_the_backbone_once_on_each_picture(crops, backbone, tmp_path, monkeypatch):
    pictures, labels, run_backbone = [], [], frozen.VeinFeatures._features

    def counted(step, samples):
        pictures.extend(samples)
        return run_backbone(step, samples)

    monkeypatch.setattr(frozen.VeinFeatures, "_features", counted)
    runs = candy_bio.run_experiment(
        "verification",
        crops,
        "resnet",
        settings={"network__backbone": str(backbone), "network__size": 48},
        folds=3,
        repeats=2,
        controls=False,
        cache=tmp_path / "cache",
        workers=1,
        progress=lambda label, *_: labels.append(label),
    )
    assert len(runs) == 6 and len(pictures) == 36
    assert [label for label in labels if isinstance(label, Announcement)] == ["Training will make 6 fits."]
    assert any(label.startswith("fit 6 of 6 (about ") for label in labels)
    assert not runs[0].training_seeds and "no loss curve" in runs[0].notes[-1]


def test_rerun_asks_for_the_revision_that_the_run_had(crops, backbone, tmp_path, monkeypatch):
    asked, newest = [], ["a" * 40]

    def from_hub(name, revision):
        asked.append(revision)
        return hub.BackboneFiles(name, backbone / hub.WEIGHTS, revision or newest[0])

    monkeypatch.setattr(hub, "_from_hub", from_hub)
    candy_bio.verify(crops, "resnet", settings={"network__size": 48}, controls=False, out=tmp_path / "run")
    asked.clear()
    newest[0] = "b" * 40
    [again] = candy_bio.rerun(tmp_path / "run")
    assert set(asked) == {"a" * 40} and again.agrees and not again.changes


def test_rerun_refuses_a_folder_whose_weights_have_changed(crops, backbone, tmp_path):
    settings = {"network__backbone": str(backbone), "network__size": 48}
    candy_bio.verify(crops, "resnet", settings=settings, controls=False, out=tmp_path / "run")
    weights = backbone / hub.WEIGHTS
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="are not those of revision sha256:"):
        candy_bio.rerun(tmp_path / "run")


def test_the_report_draws_the_losses_of_a_trained_network(crops, tmp_path):
    settings = {"network__steps": 3, "network__batch_size": 4, "network__size": 32}
    run = candy_bio.verify(crops, "cnn", settings=settings, controls=False, out=tmp_path / "run")
    [stored] = json.loads((tmp_path / "run/results.json").read_text())["runs"]
    assert stored["loss_curves"] == {"network": run.model.pipeline["network"].history_}
    assert "The loss during training" in (tmp_path / "run/report.html").read_text()
    assert candy_bio.reports.load_runs(tmp_path / "run")[0].loss_curves == run.loss_curves
