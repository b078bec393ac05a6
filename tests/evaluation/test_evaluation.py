import itertools
import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training import api
from deepspeech_training.backends.exports import ctc_loss
from deepspeech_training.cli.evaluate_tflite import evaluate_tflite
from deepspeech_training.runtime.decoding.scorer import read_scorer
from tests.tones import manifest

RULE = "-" * 80
# Four word errors in eight words; four character errors in 22 characters.
ROWS = [("ab cab", 0.1, "ab cab"), ("ab abc", 0.2, "ab ab"), ("cab ab a", 0.3, "cb bb a"), ("ab", 0.4, "abc")]


@pytest.fixture
def evaluate(run, checkpoint, tmp_path):
    def evaluate(clips, *flags, model=checkpoint):
        saved = tmp_path / "results.json"
        flags = "--test_files", clips, "--test_output_file", saved, "--beam_width", 16, *flags
        return run("evaluate", "--checkpoint_dir", model, *flags), json.loads(saved.read_text("utf-8"))

    return evaluate


def test_the_report_and_the_json_have_the_form_that_scripts_parse(evaluate, tmp_path):
    clips = manifest(tmp_path, ROWS)
    output, samples = evaluate(clips, "--report_count", 1, "--noshow_progressbar")
    assert list(samples[0]) == [
        *("wav_filename", "src", "res", "loss", "char_distance", "char_length", "word_distance", "word_length"),
        *("cer", "wer"),
    ]
    assert [sample["res"] for sample in samples] == ["ab cab", "ab ab", "cb bb a", "abc"]
    loss = np.mean([sample["loss"] for sample in samples])
    expected = [f"Testing model on {clips}", "I Test epoch..."]
    expected += [f"Test on {clips} - WER: 0.500000, CER: 0.181818, loss: {loss:f}", RULE]
    for heading, sample in zip(("Best", "Median", "Worst"), (samples[0], samples[2], samples[3])):
        expected += [f"{heading} WER: ", RULE, "WER: {wer:f}, CER: {cer:f}, loss: {loss:f}".format(**sample)]
        expected += [f" - wav: file://{sample['wav_filename']}", f' - src: "{sample["src"]}"']
        expected += [f' - res: "{sample["res"]}"', RULE]
    _, report, further = output.partition("\n".join(expected))
    assert report, output
    assert "Of 8 words: 4 substituted, 0 deleted, 0 inserted" in further
    assert not re.search("WER|CER|loss|Test", further)


def test_equal_rates_go_by_loss_and_sets_go_in_turn(evaluate, tmp_path):
    first = manifest(tmp_path, [("a", 0.1, "b"), ("aaa", 0.1, "bbb")], "first")
    _, samples = evaluate(f"{first},{manifest(tmp_path, [('c', 0.1, 'c')])}")
    assert [sample["src"] for sample in samples] == ["aaa", "a", "c"]


@pytest.mark.parametrize("kind", ["checkpoint", "onnx"])
def test_clips_with_no_loss_still_count_as_errors(evaluate, checkpoint, exports, tmp_path, kind):
    rows = [("ab", 0.1, "ab"), ("añb", 0.1, "ab"), ("abc " * 9, "a"), ("aaaaaaa", "a"), ("b", 0.01), ("", 0.1, "c")]
    clips = manifest(tmp_path, rows)
    clips.write_text(clips.read_text("utf-8") + "missing.wav,0,ab\n", "utf-8")
    output, samples = evaluate(clips, "--test_batch_size", 4, model=exports.get(kind, checkpoint))
    losses = {sample["src"]: sample["loss"] for sample in samples if sample["loss"] is not None}
    assert len(samples) == 6 and set(losses) == {"ab", ""}
    assert "WER: 1.000000, CER: " in output and f"loss: {np.mean(list(losses.values())):f}\n" in output
    assert "4 clips count towards WER and CER only" in output and "leave out 1 unreadable" in output
    assert "añb" in (tmp_path / "results.json").read_text("utf-8")


@pytest.mark.parametrize(
    "kind, flags",
    [
        ("checkpoint", ["--test_batch_size", 3, "--reverse_test"]),
        ("checkpoint", ["--test_batch_size", 9, "--lstm_kernel", "block"]),
        ("pbmm", ["--test_batch_size", 3]),
        ("onnx", []),
    ],
)
def test_results_do_not_depend_on_batches_or_on_the_kind_of_model(evaluate, checkpoint, exports, tmp_path, kind, flags):
    clips = manifest(tmp_path, ROWS)
    (_, plain), (_, other) = evaluate(clips), evaluate(clips, *flags, model=exports.get(kind, checkpoint))
    assert other == [{**sample, "loss": pytest.approx(sample["loss"], abs=2e-3)} for sample in plain]


NOISE = "add[domain=signal,stddev=0.3]"


def test_a_condition_is_repeatable_and_named_everywhere(evaluate, checkpoint, tmp_path):
    clips, page = manifest(tmp_path, ROWS), tmp_path / "report.html"
    _, plain = evaluate(clips)
    output, noisy = evaluate(clips, "--augment", NOISE, "--test_html_file", page)
    assert {sample["loss"] for sample in noisy}.isdisjoint(sample["loss"] for sample in plain)
    assert re.search(rf"^Test on {clips} - WER: [\d.]+, CER: [\d.]+, loss: [\d.]+$", output, re.MULTILINE)
    assert f"\nCondition: --augment '{NOISE}'\n" in output and NOISE in page.read_text("utf-8")
    assert [sample["condition"] for sample in noisy] == [[NOISE]] * 4
    (result,) = api.evaluate(checkpoint, test_files=clips, augment=NOISE, beam_width=16, test_batch_size=3)
    assert [clip.loss for clip in result.clips] == pytest.approx([sample["loss"] for sample in noisy], rel=1e-4)
    assert result.condition == (NOISE,)


@pytest.mark.parametrize("command", ["train", "evaluate --train_files=train.csv", "evaluate --epochs=3"])
def test_the_augmentation_of_training_never_reaches_a_test(run, checkpoint, tmp_path, command):
    flags = "--checkpoint_dir", checkpoint, "--test_files", manifest(tmp_path, ROWS), "--beam_width", 16
    output = run(*command.split(), *flags, "--augment", NOISE)
    assert "W --augment has no effect" in output and "Condition" not in output
    assert " - WER: 0.500000, CER: 0.181818" in output


@pytest.mark.parametrize("flag, rate", [("--augment", 1.0), ("--dev_augment", 0.5)])
def test_tuning_under_a_condition_or_in_both(run, exports, scorer, tmp_path, flag, rate):
    clips = manifest(tmp_path, [("cab abc", 0.1, "cab abc")])
    flags = "--model", exports["onnx"], "--scorer_path", scorer, "--beam_width", 16, "--dev_files", clips
    output = run("tune", *flags, "--n_trials", 1, flag, "volume[dbfs=-200]")
    assert f" {flag} 'volume[dbfs=-200]'" in output and output.endswith(f"WER={rate}\n")
    other = manifest(tmp_path, [("cab bb", 0.1, "cab abc")], "other")
    assert "(1 of 2)" in run("tune", *flags[:-1], other, "--n_trials", 1, flag, "volume[dbfs=-200]")


@given(st.integers(0, 5), st.lists(st.integers(0, 1), max_size=4), st.integers(0, 99))
def test_the_loss_sums_every_path(frames, labels, seed):
    probabilities = np.random.RandomState(seed).dirichlet(np.ones(3), frames)
    total = sum(
        probabilities[range(frames), list(path)].prod()
        for path in itertools.product(range(3), repeat=frames)
        if frames and [label for label, _ in itertools.groupby(path) if label != 2] == labels
    )
    assert ctc_loss(probabilities, np.array(labels)) == pytest.approx(-math.log(total) if total else math.inf)


@pytest.mark.parametrize("flag", ["--test_output_file", "--test_html_file"])
def test_a_report_never_replaces_an_input(run, checkpoint, scorer, tmp_path, flag):
    clips = manifest(tmp_path, ROWS)
    command = "evaluate", "--model", checkpoint, "--test_files", clips, "--scorer_path", scorer, flag
    for path in clips, scorer:
        assert "replace an input" in run(*command, path, status=1)


def test_evaluate_tflite_names_whole_files_and_dumps_both_sides(exports, scorer, tmp_path, capsys):
    clips = manifest(tmp_path, [("ab cab", 0.1, "ab cab"), ("ab", 0.1, "abc")])
    arguments = "--model", exports["tflite"], "--scorer", scorer, "--csv", clips, "--dump", tmp_path / "d", "--proc", 2
    evaluate_tflite(list(map(str, arguments)))
    output = capsys.readouterr().out
    assert "WER: 0.333333" in output and f" - wav: file://{tmp_path}/set1.wav\n" in output and "width 500" in output
    assert (tmp_path / "d.txt").read_text() == f"{tmp_path}/set0.wav ab cab\n{tmp_path}/set1.wav ab\n"
    assert (tmp_path / "d.out").read_text() == f"{tmp_path}/set0.wav ab cab\n{tmp_path}/set1.wav abc\n"


@pytest.mark.parametrize("flag, write", [("--dev_files", True), ("--test_files", False)])
def test_tuning_finds_weights_that_evaluation_confirms(run, evaluate, exports, scorer, tmp_path, flag, write):
    clips, before = manifest(tmp_path, [("cab abc", 0.1, "cab abc"), ("abc abc", 0.1, "abc abc")]), scorer.read_bytes()
    common = "--model", exports["onnx"], "--scorer_path", scorer, "--beam_width", 16, flag, clips
    output = run("tune", *common, "--lm_alpha", 900, "--lm_alpha_max", 1000, f"--write_scorer={write}")
    pattern = r"Best params: lm_alpha=(\S+) and lm_beta=(\S+) with WER=0.0"
    alpha, beta = map(float, re.fullmatch(pattern, output.splitlines()[-1]).groups())
    assert "Before: alpha 900, beta 1.18341: WER 0.00%" not in output and output.count("\nNetwork |") == 1
    if write:
        assert (read_scorer(str(scorer)).alpha, read_scorer(str(scorer)).beta) == pytest.approx((alpha, beta))
    else:
        assert scorer.read_bytes() == before
    weights = () if write else ("--lm_alpha", alpha, "--lm_beta", beta)
    assert " - WER: 0.000000" in evaluate(clips, "--scorer_path", scorer, *weights, model=exports["onnx"])[0]


def test_tuning_over_too_small_a_range_does_not_spoil_the_scorer(run, exports, tmp_path):
    # Only a scorer with some weight knows that the word is seldom "ab", however clearly that is said.
    (tmp_path / "text.txt").write_text("abc\n" * 200 + "ab\n")
    scorer, clips = tmp_path / "heavy.scorer", manifest(tmp_path, [("abc", 0.1, "ab", 0.3)])
    run("scorer", "--text", tmp_path / "text.txt", "--output", scorer, "--default_alpha", 15)
    flags = "--model", exports["onnx"], "--scorer_path", scorer, "--dev_files", clips, "--beam_width", 16
    output = run("tune", *flags, "--lm_alpha_max", 0.1, "--n_trials", 3, "--write_scorer")
    assert "Before: alpha 15, beta 1.18341: WER 0.00%" in output and output.endswith("WER=1.0\n")
    assert "is unchanged" in output and read_scorer(str(scorer)).alpha == 15


def test_tuning_says_what_it_lacks_before_loading_a_model(run, tmp_path):
    assert run("tune", status=1).startswith("E There is nothing to tune on")
    assert "needs --scorer_path" in run("tune", "--dev_files", "dev.csv", status=1)
    assert run("tune", "--dev_files", tmp_path / "dev.csv", "--scorer", "a", status=1).startswith("E Cannot read")
