import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.flags.old import translate_old_augmentation

MASKING = "augmentation_freq_and_time_masking"


@pytest.mark.parametrize(
    "given, expected",
    [
        ({"epochs": 3, MASKING: False, "augmentation_spec_dropout_keeprate": 1.0}, []),
        ({"augmentation_spec_dropout_keeprate": 0.95}, ["dropout[domain=spectrogram,rate=0.05]"]),
        ({"augmentation_sparse_warp": True}, ["warp[nt=1,nf=1,wt=0.18,wf=0]"]),
        ({MASKING: True}, ["frequency_mask[n=3,size=2~2]", "time_mask[domain=spectrogram,n=3,size=20~20]"]),
        (
            {MASKING: True, f"{MASKING}_freq_mask_range": 10, f"{MASKING}_time_mask_range": 1},
            ["frequency_mask[n=3,size=5~4]"],
        ),
        ({"augmentation_pitch_and_tempo_scaling": True}, ["pitch[pitch=1.075~0.125]", "tempo[factor=1.1~0.1]"]),
        ({"augmentation_speed_up_std": 0.1}, ["tempo[factor=1.08~0.08]"]),
        (
            {"data_aug_features_additive": 0.2, "data_aug_features_multiplicative": 0.1},
            ["multiply[domain=features,stddev=0.1]", "add[domain=features,stddev=0.2]"],
        ),
    ],
)
def test_flags_become_augmentations_and_each_is_announced(given, expected):
    translation = translate_old_augmentation(given)
    assert list(translation.augment) == expected
    assert [note.split('"')[1] for note in translation.notes] == expected


def test_flags_that_do_nothing_say_so():
    given = {"augmentation_sparse_warp_interpolation_order": 3, f"{MASKING}_number_time_masks": 2}
    spline, masks = translate_old_augmentation(given).notes
    assert spline.startswith("--augmentation_sparse_warp_interpolation_order has no effect")
    assert masks == f"--{MASKING}_number_time_masks has no effect without --{MASKING}."


def test_a_bad_value_names_the_flag_that_was_typed():
    with pytest.raises(UserError, match="^--augmentation_spec_dropout_keeprate is out of range"):
        translate_old_augmentation({"augmentation_spec_dropout_keeprate": -1.0})
