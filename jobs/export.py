"""`tfrecords export` for spark-submit: `spark-submit jobs/export.py --help`."""

from pyspark_tfrecords.cli.main import main

if __name__ == "__main__":
    main("export")
