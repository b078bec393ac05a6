"""The network as a TensorFlow graph: for training, for a GPU, and for .pb and .pbmm exports."""
