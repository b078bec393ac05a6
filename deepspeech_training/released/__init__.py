"""Names of release 1.0 that have no direct successor, in terms of today's. moved.txt leads here; nothing else may."""

from deepspeech_training.network import Geometry

LAYERS = tuple(layer.number for layer in Geometry().layers)
LSTM_LAYER = Geometry().lstms[0].number
OUTPUT_LAYER = LAYERS[-1]
OUTPUT_BIAS = f"layer_{OUTPUT_LAYER}/bias"
