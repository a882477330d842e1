"""The `tfrecords` command."""
