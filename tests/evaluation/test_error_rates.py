from deepspeech_training.evaluation.results import ErrorCounts, count_errors


def test_characters_are_code_points_and_include_spaces():
    assert count_errors("né à oslo", "ne oslo ") == ErrorCounts(4, 9, 2, 3)


def test_a_set_pools_counts_not_rates():
    total = count_errors("a", "b") + count_errors("c d e", "c d e")
    assert (total.wer, total.cer) == (1 / 4, 1 / 6)


def test_rates_are_uncapped_and_defined_for_an_empty_reference():
    assert count_errors("a", "x y z").wer == 3
    assert count_errors("", "x y").wer == 2
    assert ErrorCounts().wer == ErrorCounts().cer == 0


def test_canonically_equivalent_texts_are_equal():
    assert count_errors("ب\u0651\u064e \u095b e\u0301", "ب\u064e\u0651 \u091c\u093c é") == ErrorCounts(0, 8, 0, 3)
    assert count_errors("ﬁ", "fi").wer == 1
