"""The two faults that the stand-in card is there to catch, so that the tests can show that it does."""

from deepspeech_training.backends.tensorflow import lstm as kernels
from deepspeech_training.backends.tensorflow import lstm as lstm_cudnn
from deepspeech_training.backends.tensorflow.batch import Variables
from deepspeech_training.tf_compat import HOST, tf


def give_true_lengths():
    run_cudnn = lstm_cudnn.run_cudnn

    def kernel(inputs, packing, *others):
        lstm_cudnn.run_cudnn = lambda padded, _, *rest: run_cudnn(padded, packing.lengths, *rest)
        return lstm_cudnn.cudnn_lstm(inputs, packing, *others)

    kernels.KERNELS["cudnn"] = kernel


def keep_weights_on_host():
    create = Variables.__init__

    def create_on_host(*arguments):
        with tf.device(HOST):
            create(*arguments)

    Variables.__init__ = create_on_host
