import sys
from pathlib import Path

import pyspark


def test_local_workers_import_the_drivers_pyspark_and_not_its_zip(engine):
    [theirs] = engine.map(lambda _: sys.modules["pyspark"].__file__, [0], "Test")
    assert theirs == pyspark.__file__
    assert Path(theirs).is_file()


def test_the_busiest_jar_comes_first_on_the_class_path(spark):
    path = spark.sparkContext._jvm.System.getProperty("java.class.path")
    assert Path(path.split(":")[0]).name.startswith("spark-catalyst")
