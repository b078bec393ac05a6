import re
import sys

from deepspeech_training.io.progress import Progress


def one_pass():
    with Progress("Epoch 3 | Validation", audio_seconds=10, shown=True, dataset="dev.csv") as progress:
        progress.step(4, mean_loss=2.0)
        progress.step(6, mean_loss=1.5)


def test_a_pipe_gets_plain_lines(capsys):
    one_pass()
    fields = r"Elapsed Time: \S+ \| Steps: 2 \| Loss: 1.500000 \| Left: 0:00:00 \| \S+ audio-s/s \| Dataset: dev.csv"
    assert re.fullmatch(rf"Epoch 3 \| Validation \| {fields}\n", capsys.readouterr().out)


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "120")
    one_pass()
    assert re.search(r"\rEpoch 3 \| Validation 100%\|.*<00:00, loss 1.500, \d+ audio-s/s", capsys.readouterr().out)
