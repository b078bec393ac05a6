import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.evaluation import tuning as tuning_module
from deepspeech_training.evaluation.evolution import evolve
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.evaluation.tuning import gain_in_standard_errors, tune_weights
from deepspeech_training.runtime.decoding import decoder as decoder_module
from tests.runtime.decoding.helpers import SENTENCES, decoder_for, scorer_from_text, spoken

REFERENCES = SENTENCES[:6]
CLIPS = [spoken(text, noise=3.5, seed=seed) for seed, text in enumerate(REFERENCES)]


def test_the_search_improves_on_bad_weights_and_reports_true_errors(toy_scorer):
    decoder, seen = decoder_for(toy_scorer, lm_alpha=0, lm_beta=5), []
    tuning = tune_weights(decoder, CLIPS, REFERENCES, on_trial=seen.append)
    first, best = tuning.trials[0], tuning.best
    assert (first.alpha, first.beta, decoder.alpha) == (0, 5, 0) and seen == list(tuning.trials) and len(seen) < 150
    assert best.errors.wer == min(trial.errors.wer for trial in seen) < first.errors.wer
    texts = decoder_for(toy_scorer, lm_alpha=best.alpha, lm_beta=best.beta).decode_batch(CLIPS)
    assert sum(map(count_errors, REFERENCES, texts), ErrorCounts()) == best.errors


def test_the_search_keeps_to_its_ranges_and_its_trials(toy_scorer):
    trials = tune_weights(decoder_for(toy_scorer), CLIPS, REFERENCES, TuningSettings(0.5, 0.25, trials=7)).trials
    assert len(trials) == 7 and all(0 <= trial.alpha <= 0.5 and trial.beta <= 0.25 for trial in trials)


def test_tuning_needs_a_scorer():
    with pytest.raises(UserError, match="--scorer_path"):
        tune_weights(decoder_for(), CLIPS, REFERENCES)


def errors_with(decoder, clips, references):
    return sum(map(count_errors, references, decoder.decode_batch(clips)), ErrorCounts())


def test_the_search_leaves_its_first_range_when_the_best_lies_outside(tmp_path):
    scorer = scorer_from_text(tmp_path, "a b\nb a\nab\n")
    # Each clip needs a lower beta than the last, so the errors fall step by step below 0.
    shares = 0.75 ** np.arange(2, 20)
    clips = [share * spoken("abb")[[0, 1, 1, 1, 2, 3]] + (1 - share) * spoken("a b") for share in shares]
    within = TuningSettings(alpha_max=0)
    best = tune_weights(decoder_for(scorer), clips, ["ab"] * len(clips), within).best
    assert best.beta < -4 and best.errors.word_distance == 0


def test_a_large_set_is_searched_with_a_narrow_beam_and_judged_with_the_decoders_own(toy_scorer, monkeypatch):
    monkeypatch.setattr(tuning_module, "_CLOSED_WORK", 1)
    decoder = decoder_for(toy_scorer, beam_width=200, lm_alpha=0, lm_beta=5)
    tuning = tune_weights(decoder, CLIPS, REFERENCES)
    widths = [trial.beam_width for trial in tuning.trials]
    assert widths.count(32) > 25 and 2 < widths.count(200) <= 13 and tuning.best.beam_width == 200
    assert (
        errors_with(decoder.with_weights(tuning.best.alpha, tuning.best.beta), CLIPS, REFERENCES) == tuning.best.errors
    )
    assert tuning.best.errors.wer < tuning.before.errors.wer


@pytest.mark.parametrize("vocabulary, parts", [("closed", {0, 1}), ("open", {0, 1, 2, 3})])
def test_a_long_set_is_searched_in_parts_and_judged_whole_on_any_cores(tmp_path, monkeypatch, vocabulary, parts):
    monkeypatch.setattr(tuning_module, "_FEWEST_FRAMES_IN_A_PART", sum(map(len, CLIPS)) // 3)
    scorer = scorer_from_text(tmp_path, "\n".join(SENTENCES), open_vocabulary=True)
    decoder, results = decoder_for(scorer, beam_width=8, vocabulary=vocabulary, lm_alpha=0, lm_beta=5), []
    for cores in 1, 3:
        monkeypatch.setattr(decoder_module, "usable_cores", lambda cores=cores: cores)
        results.append(tune_weights(decoder, CLIPS, REFERENCES, TuningSettings(trials=50)))
    tuning, best = results[0], results[0].best
    assert results[1] == tuning and {trial.part for trial in tuning.trials} == parts
    assert best.part == 0 and best.errors.cer < tuning.before.errors.cer
    assert sum(map(count_errors, REFERENCES, tuning.texts), ErrorCounts()) == best.errors


def test_all_open_weights_are_tuned(tmp_path):
    scorer = scorer_from_text(tmp_path, "\n".join(SENTENCES[3:]), open_vocabulary=True)
    decoder = decoder_for(scorer, beam_width=8, open_weights="alpha=0.1,letters=0.05,length=2.5")
    tuning = tune_weights(decoder, CLIPS, REFERENCES, TuningSettings(trials=60))
    assert len(tuning.trials) <= 60 and tuning.best.errors.cer < 0.7 * tuning.before.errors.cer
    assert all(len(set(values)) > 20 for values in zip(*(trial.open_weights for trial in tuning.trials)))
    tuned = decoder.with_open_weights(tuning.best.open_weights)
    assert (
        tuned.decode_batch(CLIPS) == list(tuning.texts) and errors_with(tuned, CLIPS, REFERENCES) == tuning.best.errors
    )


def test_evolution_reaches_a_far_minimum_keeps_to_its_limits_and_stays_put_on_a_plain():
    low, high, start = np.array([-99, 0, -99]), np.full(3, 99), np.zeros(3)
    found = evolve(lambda point, _: np.round(((point - [12, -3, 1]) ** 2).sum()), start, np.eye(3), low, high, 999)
    assert found == pytest.approx([12, 0, 1], abs=1.5)
    assert evolve(lambda point, _: 0, start, np.eye(3), -high, high, 999) == pytest.approx(start)


def test_a_gain_is_measured_against_its_spread_over_clips():
    references = ["a"] * 9
    assert gain_in_standard_errors(references, ["b"] * 9, references, False) == pytest.approx(3)
    assert gain_in_standard_errors(references, [*"bbbaaaaaa"], [*"aaabaaaaa"], False) == pytest.approx(1)
    assert gain_in_standard_errors(references, references, references, True) == 0
