"""A corpus is recordings and supervisions. Its manifests follow from those, and users edit the manifests."""

from deepspeech_training.data.corpus.finding import find_corpus
from deepspeech_training.data.corpus.supervisions import SET_OF_WORD

__all__ = ["SET_OF_WORD", "find_corpus"]
