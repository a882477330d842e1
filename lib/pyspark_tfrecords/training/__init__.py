"""TensorFlow input pipelines."""
