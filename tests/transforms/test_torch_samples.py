import pickle

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

import candy_bio
from candy_bio.baselines import Clahe, CropRegion, HandRegion
from candy_bio.database import Candy

torch = pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_workers_give_each_samples_result_with_its_class(dataset):
    samples = candy_bio.transform([CropRegion(), Clahe()], dataset)
    items = candy_bio.torch_dataset(samples)
    batches = list(torch.utils.data.DataLoader(items, batch_size=5, num_workers=2, timeout=60))
    images, labels = (torch.cat(side).numpy() for side in zip(*batches, strict=True))
    np.testing.assert_array_equal(images[:, 0], samples.image)
    assert items.classes[labels].tolist() == samples.person.values.tolist()
    assert candy_bio.torch_dataset(samples, label="shot").classes.tolist() == ["1", "2", "3"]


def test_a_users_lambda_reaches_workers_that_are_spawned(dataset):
    samples = candy_bio.transform([CropRegion(), FunctionTransformer(lambda X: X[:, 5, :7])], dataset)
    sent = pickle.loads(pickle.dumps(candy_bio.torch_dataset(samples)))
    np.testing.assert_array_equal(sent[4][0], samples.template[4])


def test_a_failed_sample_is_left_out_and_counted(dataset, tmp_path):
    (tmp_path / "images" / "a_2.png").write_bytes(b"no picture")
    with pytest.warns(UserWarning, match="24 samples: 23 in the dataset, 1 not used"):
        items = candy_bio.torch_dataset(candy_bio.transform(CropRegion(), dataset))
    assert items.targets[:3].tolist() == [0, 0, 1]


def test_each_finger_of_a_hand_is_an_item():
    hands = Candy(subjects=2).samples().sel(role="vein", camera="left", wavelength=850, shot=1)
    regions = candy_bio.transform(HandRegion(), hands.isel(sample=[0, -1]))
    items = candy_bio.torch_dataset(regions)
    image, label = items[len(items) - 1]
    np.testing.assert_array_equal(image[0], regions.image[1, -1])
    assert items.classes[label] == f"002_right_{regions.part.values[-1]}"


def test_results_that_are_no_arrays_and_unknown_labels_are_refused(dataset):
    with pytest.raises(candy_bio.InputError, match="the samples have key, person"):
        candy_bio.torch_dataset(dataset, label="age")
    pairs = FunctionTransformer(lambda X: [(one, one) for one in X])
    with pytest.raises(candy_bio.InputError, match="each result is a tuple"):
        candy_bio.torch_dataset(candy_bio.transform([CropRegion(), pairs], dataset))
