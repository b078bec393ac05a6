"""The arithmetic behind the figures for model-labelled speech."""

from benchmarks.labelling import gap_closed, label_errors


def test_dropped_speech_counts_against_the_labels(tmp_path):
    (tmp_path / "labelled.csv").write_text("transcript,recording\nab,/in/1.wav\ncx,/in/1.wav\n")
    assert label_errors(tmp_path / "labelled.csv", {"1.wav": "ab cd", "2.wav": "lost "}) == (1 + 5) / 10


def test_the_gap_runs_from_the_little_speech_to_all_of_it():
    assert [gap_closed(0.3, 0.1, cer) for cer in (0.3, 0.15, 0.35)] == ["0%", "75%", "-25%"]
    assert gap_closed(0.1, 0.1, 0.1) == "no gap"
