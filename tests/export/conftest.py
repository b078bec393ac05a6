import numpy as np
import pytest

from deepspeech_training.backends.exports import FORMATS
from deepspeech_training.runtime.audio.reading import read_audio, write_wav
from tests.export.models import SENTENCE, SMOKE
from tests.trainer import command

_VARIANTS = {"plain": (), "unusual": ("--layer_norm", "--bytes_output_mode", "--feature_mel_limit", 4000)}


def _write_manifest(folder):
    """The bundled clip, also with the one more frame that the stock clients make of what is left at its end."""
    samples = read_audio(str(SMOKE / "synthesised.wav"), 16000)
    write_wav(str(folder / "0.wav"), samples, 16000)
    write_wav(str(folder / "1.wav"), np.pad(samples, (0, 320), "constant"), 16000)
    # Many steps to an epoch, since each epoch ends with a save.
    rows = "".join(f"{number % 2}.wav,{SENTENCE}\n" for number in range(300))
    (folder / "train.csv").write_text(f"wav_filename,transcript\n{rows}")
    return folder / "train.csv"


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Checkpoints that know the bundled clip by heart, by name; each has every format in its folder `export`."""
    folders = {name: tmp_path_factory.mktemp(name) for name in _VARIANTS}
    manifest = _write_manifest(tmp_path_factory.mktemp("clips"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name, folder in folders.items():
            command(
                *("train", "--train_files", manifest, "--n_hidden", 64, "--epochs", 2, "--lstm_kernel", "block"),
                *("--lr_schedule", "cosine", "--clip_gradient_norm", 100),  # or the last steps may undo a letter
                *("--learning_rate", 0.005, "--dropout_rate", 0, "--noshow_progressbar", *_VARIANTS[name]),
                *(
                    "--checkpoint_dir",
                    folder,
                    "--summary_dir",
                    folder / "summaries",
                    "--intra_op_parallelism_threads",
                    1,
                ),
                *("--export_dir", folder / "export", "--export_format", ",".join(FORMATS)),
            )
    return folders
