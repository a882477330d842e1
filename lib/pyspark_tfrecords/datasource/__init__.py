"""`format("tfrecords")`, a Python data source of Spark 4."""
