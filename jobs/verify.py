"""`tfrecords verify` for spark-submit: `spark-submit jobs/verify.py --help`."""

from pyspark_tfrecords.cli.main import main

if __name__ == "__main__":
    main("verify")
