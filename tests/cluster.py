"""A Spark cluster of the tests' own: two executors on this machine, bound to loopback."""

import logging
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.targets import ZONE, rows_of, storable

_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.sql.session.timeZone": ZONE,
    "spark.sql.shuffle.partitions": "2",
    # The data is so small that compiling for it would take most of the time.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


@contextmanager
def running_spark(master="local-cluster[2,1,1024]", **settings):
    pyspark = pytest.importorskip("pyspark", reason="the `spark` extra is not installed")
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        pytest.skip("Java is not installed")
    with tempfile.TemporaryDirectory(prefix="tldb-spark-") as folder:
        # Workers keep their files under Spark's home, which is better not the installed package.
        home = Path(folder, "home")
        home.mkdir()
        for part in ("bin", "jars", "python"):
            (home / part).symlink_to(Path(pyspark.__file__).parent / part)
        (home / "RELEASE").touch()
        environment = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
        with mock.patch.dict(os.environ, environment, PYSPARK_PYTHON=sys.executable, SPARK_SCALA_VERSION="2.13"):
            places = {"spark.local.dir": folder, "spark.sql.warehouse.dir": f"{folder}/warehouse"}
            session = pyspark.sql.SparkSession.builder.master(master).config(map=_SETTINGS | places | settings)
            logging.getLogger("SQLQueryContextLogger").disabled = True
            with session.getOrCreate() as spark:
                yield spark


@contextmanager
def spark_with(spark, tables):
    """Temporary views of Arrow tables."""
    from pyspark.sql.pandas.types import from_arrow_schema

    try:
        for name, rows in zip(tables, map(storable, tables.values())):
            schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
            spark.createDataFrame(rows, schema).createOrReplaceTempView("`" + name.replace("`", "``") + "`")
        yield lambda sql: rows_of(spark.sql(sql).toArrow())
    finally:
        for name in tables:
            spark.catalog.dropTempView(name)
