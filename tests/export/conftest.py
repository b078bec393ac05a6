import numpy as np
import pytest

from deepspeech_training import api
from deepspeech_training.backends.exports import FORMATS
from deepspeech_training.runtime.audio.reading import read_audio, to_pcm16, write_wav
from tests.export.models import SENTENCE, SMOKE
from tests.export.packages import Clips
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


@pytest.fixture(scope="session")
def scorers(tmp_path_factory):
    """Two for the bundled clip: a closed one with all its words, and an open one that lacks "greasy"."""
    folder = tmp_path_factory.mktemp("scorers")
    others = "she had a suit\nwash your dark suit all year\nthe grease is easy in water\nshe has her yard\n"
    for name, sentence in ("closed", SENTENCE), ("open", SENTENCE.replace("greasy ", "")):
        (folder / f"{name}.txt").write_text(f"{sentence}\n{others}")
        api.build_scorer(text=folder / f"{name}.txt", output=folder / f"{name}.scorer", open_vocabulary=name == "open")
    return {name: folder / f"{name}.scorer" for name in ("closed", "open")}


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    whole = read_audio(str(SMOKE / "synthesised.wav"), 16000)
    versions = [whole, whole[:20011], whole + np.random.RandomState(0).normal(0, 0.001, len(whole))]
    paths = [folder / f"{number}.wav" for number in range(len(versions))]
    for path, samples in zip(paths, versions):
        write_wav(str(path), samples, 16000)
    (folder / "test.csv").write_text("wav_filename,transcript\n" + "".join(f"{path.name},suit\n" for path in paths))
    return Clips(folder / "test.csv", paths, [to_pcm16(samples) for samples in versions])
