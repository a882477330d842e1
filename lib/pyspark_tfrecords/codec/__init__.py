"""Feature values to and from TFRecord bytes. Knows no storage, Spark or TensorFlow."""
