"""Arrow to and from TFRecord bytes. Knows no filesystem, Spark or TensorFlow."""
