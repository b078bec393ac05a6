"""From Python: sets as DataFrames, texts as lists, and the epochs of a training as they end."""

import pandas as pd
import pytest

from deepspeech_training import api
from deepspeech_training.flags.in_memory import as_files
from tests.trainer import assert_same_variables, saved

pytestmark = pytest.mark.slow

QUICK = {"n_hidden": 16, "train_batch_size": 3, "show_progressbar": False}
SENTENCES = ["She had a suit", "wash it", "she had it all year"]


def test_a_dataframe_trains_what_its_file_does_and_a_callback_can_pause_the_run(tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tones)  # Its paths are relative.
    sets = {f"{name}_files": tones / f"{name}.csv" for name in ("train", "dev")}
    tables = {name: pd.read_csv(path) for name, path in sets.items()}
    flags = {**QUICK, "epochs": 4, "validate_every": 2, "best_by": "wer", "resume": True}
    seen = []
    whole = api.train(**sets, **flags, checkpoint_dir=tmp_path / "whole", callback=lambda e: [seen.append(e)])
    assert whole.history == seen and [epoch.epoch for epoch in seen] == [0, 1, 2, 3]
    assert [epoch.dev_wer is None for epoch in seen] == [True, False, True, False]
    assert min(seen[1].dev_wer, seen[3].dev_wer) == whole.state.best_wer and seen[3].step == whole.state.step

    first = api.train(**tables, **flags, checkpoint_dir=tmp_path / "parts", callback=lambda e: e.epoch == 2)
    rest = api.train(**tables, **flags, checkpoint_dir=tmp_path / "parts")
    assert (first.history, rest.history) == (seen[:3], seen[3:])
    assert_same_variables(tmp_path / "whole", tmp_path / "parts")
    assert saved(tmp_path / "parts").state.epoch == 4


def test_a_dataframes_faults_are_named_by_their_rows(tones):
    table = pd.read_csv(tones / "dev.csv")
    table["wav_filename"] = [tones / name for name in table["wav_filename"]]
    table.loc[1, "wav_filename"] = None
    (result,) = api.check(table)
    assert [fault.line for fault in result.faults] == [3] and result.row_count == len(table)
    with pytest.raises(api.UserError, match="needs the columns wav_filename"):
        api.check(table[["transcript"]])


def test_lists_of_sentences_and_words_give_the_scorer_that_files_do(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(SENTENCES))
    (tmp_path / "words.txt").write_text("greasy\nwater\n")
    api.build_scorer(text=tmp_path / "text.txt", words=tmp_path / "words.txt", output=tmp_path / "files.scorer")
    for text in SENTENCES, pd.Series(SENTENCES), iter(SENTENCES), [SENTENCES[:1], SENTENCES[1:]]:
        api.build_scorer(text=text, words=["greasy", "water"], output=tmp_path / "lists.scorer")
        assert (tmp_path / "lists.scorer").read_bytes() == (tmp_path / "files.scorer").read_bytes()
    assert as_files("text", SENTENCES) == as_files("text", tuple(SENTENCES))  # or a build would start again


@pytest.mark.parametrize("text, message", [(["boks.txt"], "boks.txt"), ([*SENTENCES, None], "Item 3 of text is None")])
def test_a_misspelt_path_is_no_sentence_and_nor_is_a_missing_value(tmp_path, text, message):
    with pytest.raises(api.UserError, match=message):
        api.build_scorer(text=text, output=tmp_path / "lm.scorer")
