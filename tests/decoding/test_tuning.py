import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.evaluation.tuning import tune_weights
from tests.decoding.helpers import SENTENCES, decoder_for, spoken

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
    assert len(trials) == 7 and all(0 <= trial.alpha <= 0.5 and 0 <= trial.beta <= 0.25 for trial in trials)


def test_tuning_needs_a_scorer():
    with pytest.raises(UserError, match="--scorer_path"):
        tune_weights(decoder_for(), CLIPS, REFERENCES)
