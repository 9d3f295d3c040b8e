import cv2
import numpy as np
import pytest

import conceptdet
from conceptdet.errors import InputError


@pytest.fixture(scope="module")
def detector(trained):
    return conceptdet.load(trained("fusion-cedd", "k=5"))


def test_a_path_its_bytes_and_its_pixels_get_the_same_prediction(detector, sample, tmp_path):
    bgr = cv2.imread(str(sample / "test/test3_1.jpg"))
    file = tmp_path / "image.png"
    cv2.imwrite(str(file), bgr)
    rgb = bgr[..., ::-1]
    [expected] = detector.predict(file)
    assert expected.concepts
    assert detector.predict([str(file), file.read_bytes(), rgb]) == [expected] * 3
    assert detector.predict(np.stack([rgb, rgb])) == [expected] * 2


def test_an_unreadable_image_keeps_its_place_and_has_a_reason(detector, sample, tmp_path):
    good = sample / "test/test0_1.jpg"
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:900])
    cut, found, absent = detector.predict([tmp_path / "cut.jpg", good, tmp_path / "absent.jpg"])
    assert (cut.concepts, cut.failure) == ((), "cut short")
    assert [found] == detector.predict(good)
    assert absent.failure
    with pytest.raises(InputError, match="position 1"):
        detector.scores([good, tmp_path / "cut.jpg"])


def test_the_picked_concepts_are_the_best_of_the_scores(detector, sample):
    image = sample / "test/test0_1.jpg"
    [scores], [prediction] = detector.scores(image), detector.predict(image)
    best = np.argsort(-scores, kind="stable")[: len(prediction.concepts)]
    assert prediction.concepts == tuple(detector.concepts[column] for column in best)


def test_no_images_give_no_predictions(detector):
    assert detector.predict([]) == []
    assert detector.scores([]).shape == (0, 5)


def test_a_folder_is_a_failure_and_another_type_an_error(detector, tmp_path):
    assert detector.predict([tmp_path])[0].failure
    with pytest.raises(InputError, match="not a float"):
        detector.predict([1.5])
