import conceptdet
from conceptdet.spark.extraction import describe
from conceptdet.spark.listing import list_images
from conceptdet.spark.scoring import detect
from conceptdet.storage.location import Location


def test_the_stage_gives_each_image_the_detectors_concepts(engine, trained, sample):
    detector, folder = conceptdet.load(trained()), sample / "test"
    files = list_images(engine, Location.of(folder)).files
    described = describe(engine, files, list(detector.model.features.values()))
    rows = detect(engine, described, [detector.model]).collect()
    assert len(rows) == 24
    expected = detector.predict(folder / row.path for row in rows)
    assert [tuple(row.concepts) for row in rows] == [one.concepts for one in expected]
