"""Any `tfrecords` command for spark-submit: `spark-submit jobs/run.py rewrite --help`."""

from pyspark_tfrecords.cli.main import main

if __name__ == "__main__":
    main()
