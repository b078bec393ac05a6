"""The CRC-32C with which TensorFlow's files guard their content. zlib has only another polynomial."""

import numpy as np

from deepspeech_training.jit import entry_compiler

_POLYNOMIAL = 0x82F63B78
_ALL_BITS = 0xFFFFFFFF
_MASK_DELTA = 0xA282EAD8


def _tables() -> np.ndarray:
    """Row N holds the remainder of each byte when N zero bytes follow it."""
    remainders, rows = np.arange(256, dtype=np.int64), []
    for _ in range(8):
        for _ in range(8):
            remainders = remainders >> 1 ^ _POLYNOMIAL * (remainders & 1)
        rows.append(remainders)
    return np.array(rows)


_TABLES = _tables()


@entry_compiler([])
def _remainder(words: np.ndarray, last_bytes: np.ndarray, tables: np.ndarray) -> int:
    remainder = _ALL_BITS
    for index in range(len(words)):
        word, remainder = words[index] ^ remainder, 0
        for place in range(8):
            remainder ^= tables[7 - place, word >> 8 * place & 255]
    for index in range(len(last_bytes)):
        remainder = remainder >> 8 ^ tables[0, (remainder ^ last_bytes[index]) & 255]
    return remainder


def stored_checksum(content: np.ndarray) -> int:
    """Of an array of bytes, rotated and offset as it is in a file."""
    whole = len(content) // 8 * 8
    checksum = _remainder(content[:whole].view("<i8"), content[whole:], _TABLES) ^ _ALL_BITS
    return (checksum >> 15 | checksum << 17) + _MASK_DELTA & _ALL_BITS
