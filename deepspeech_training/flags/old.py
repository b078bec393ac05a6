"""Flags of DeepSpeech 0.5 to 0.9 and Coqui STT that have another name here, no effect, or a replacement."""

from dataclasses import dataclass
from typing import Any, Dict, Iterator, Mapping, Tuple, Union

from deepspeech_training.errors import UserError

ALIASES = {
    "scorer": "scorer_path",
    "use_cudnn_rnn": "train_cudnn",
    "cudnn_checkpoint": "load_checkpoint_dir",
    "load": "load_train",
    "utf8": "bytes_output_mode",
    "export_min_stt_version": "export_min_ds_version",
    "export_max_stt_version": "export_max_ds_version",
}

# Accepted, with a line that says why they do nothing: default, reason.
WITHOUT_EFFECT: Dict[str, Tuple[Any, str]] = {
    "load_cudnn": (False, "every checkpoint loads on every kernel without it"),
    "dropout_rate4": (0.0, "the LSTM has no dropout, as in DeepSpeech"),
    "dropout_rate5": (0.0, "layer 5 takes --dropout_rate6, as in DeepSpeech"),
    "use_seq_length": (True, "a .pb always has a length input, and a .tflite never"),
    "shuffle_buffer": (1000, "the whole epoch is shuffled"),
    "normalize_sample_rate": (True, "audio is always converted to the model's rate"),
    "vocab_file": ("", "it belongs to Coqui's Flashlight decoder; a scorer has its own vocabulary"),
}

_USE_A_SCORER = "Make a .scorer of the language model with `deepspeech-training scorer`, and give it as --scorer_path."

# Refused, because going on would not do what was asked: default, what to do.
RETIRED: Dict[str, Tuple[Any, str]] = {
    "lm_binary_path": ("", _USE_A_SCORER),
    "lm": ("", _USE_A_SCORER),
    "lm_trie_path": ("", _USE_A_SCORER),
    "trie": ("", _USE_A_SCORER),
    "es_steps": (4, "Use --early_stop with --es_epochs, the stalled epochs that stop a run."),
    "es_mean_th": (0.5, "Use --early_stop with --es_min_delta, the least gain that counts."),
    "es_std_th": (0.5, "Early stopping now has only --es_epochs and --es_min_delta."),
    "auto_input_dataset": ("", "Use --train_files with --dev_split; `deepspeech-training check` writes an alphabet."),
    "export_savedmodel": (False, "No client loads a SavedModel. Use --export_dir alone, for a frozen graph."),
}

# DeepSpeech's flags.txt lists its libraries' flags too, and people give that file as --flagfile.
LIBRARY_FLAGS = frozenset(
    [
        *("help", "helpfull", "helpshort", "helpxml", "only_check_args", "pdb", "pdb_post_mortem", "run_with_pdb"),
        *("run_with_profiling", "use_cprofile_for_profiling", "profile_file", "alsologtostderr", "log_dir"),
        *("logger_levels", "logtostderr", "showprefixforinfo", "stderrthreshold", "verbosity", "v", "xml_output_file"),
        *("test_random_seed", "test_randomize_ordering_seed", "test_srcdir", "test_tmpdir"),
        "op_conversion_fallback_to_while_loop",
    ]
)


# DeepSpeech 0.6.1's augmentation flags, which are said again in the `--augment` language.
_ADD = "data_aug_features_additive"
_MULTIPLY = "data_aug_features_multiplicative"
_KEEP = "augmentation_spec_dropout_keeprate"
_SPEED_UP = "augmentation_speed_up_std"
_WARP = "augmentation_sparse_warp"
_MASKING = "augmentation_freq_and_time_masking"
_SCALING = "augmentation_pitch_and_tempo_scaling"

_SPLINE_FLAGS = {
    f"{_WARP}_interpolation_order": 2,
    f"{_WARP}_regularization_weight": 0.0,
    f"{_WARP}_num_boundary_points": 1,
}
# Names and defaults. A flag's type is that of its default.
OLD_AUGMENTATION_FLAGS: Dict[str, Union[bool, int, float]] = {
    _ADD: 0.0,
    _MULTIPLY: 0.0,
    _KEEP: 1.0,
    _SPEED_UP: 0.0,
    _WARP: False,
    f"{_WARP}_num_control_points": 1,
    f"{_WARP}_time_warping_para": 20,
    **_SPLINE_FLAGS,
    _MASKING: False,
    f"{_MASKING}_freq_mask_range": 5,
    f"{_MASKING}_number_freq_masks": 3,
    f"{_MASKING}_time_mask_range": 2,
    f"{_MASKING}_number_time_masks": 3,
    _SCALING: False,
    f"{_SCALING}_min_pitch": 0.95,
    f"{_SCALING}_max_pitch": 1.2,
    f"{_SCALING}_max_tempo": 1.2,
}
_TYPICAL_FRAMES = 250  # 0.6.1 warps by a number of frames, and `warp` by a fraction of the clip


@dataclass(frozen=True)
class Translation:
    """The old flags as augmentations."""

    augment: Tuple[str, ...]
    notes: Tuple[str, ...]  # one line each: what a flag became, or why it has no effect


def _uniform(low: float, high: float) -> str:
    return f"{(low + high) / 2:g}~{abs(high - low) / 2:g}"


def _successors(flags: Mapping[str, Any], step_ms: float) -> Iterator[Tuple[str, str, str]]:
    """(old flag, augmentation, how the two differ)."""
    if flags[_KEEP] < 1:
        yield _KEEP, f"dropout[domain=spectrogram,rate={1 - flags[_KEEP]:g}]", "what is kept is not scaled up"
    if flags[_WARP]:
        points = flags[f"{_WARP}_num_control_points"]
        deviation = flags[f"{_WARP}_time_warping_para"] / 3**0.5
        spec = f"warp[nt={points},nf=1,wt={deviation * 2 * (points + 1) / _TYPICAL_FRAMES:.2g},wf=0]"
        yield _WARP, spec, f"shifts grow with the clip, and match the old ones at {_TYPICAL_FRAMES} frames"
    if flags[_MASKING]:
        # A range of X drew sizes from 0 to X - 1.
        bins, frames = flags[f"{_MASKING}_freq_mask_range"] - 1, flags[f"{_MASKING}_time_mask_range"] - 1
        bands, spans = flags[f"{_MASKING}_number_freq_masks"], flags[f"{_MASKING}_number_time_masks"]
        if bins > 0:
            yield _MASKING, f"frequency_mask[n={bands},size={_uniform(bins % 2, bins)}]", "a band is at least one bin"
        if frames > 0:
            size = _uniform(0, (frames + 1) * step_ms)  # sizes are cut down to whole frames
            yield _MASKING, f"time_mask[domain=spectrogram,n={spans},size={size}]", "a span is at least one frame"
    if flags[_SCALING]:
        yield _SCALING, f"pitch[pitch={_uniform(flags[f'{_SCALING}_min_pitch'], flags[f'{_SCALING}_max_pitch'])}]", ""
        yield _SCALING, f"tempo[factor={_uniform(1, flags[f'{_SCALING}_max_tempo'])}]", ""
    if flags[_SPEED_UP] > 0:
        # |N(0, X)| has a mean of 0.8 X.
        spec = f"tempo[factor={_uniform(1, 1 + 1.6 * flags[_SPEED_UP])}]"
        yield _SPEED_UP, spec, "the speed-up is uniform, with the same mean"
    if flags[_MULTIPLY] > 0:
        yield _MULTIPLY, f"multiply[domain=features,stddev={flags[_MULTIPLY]:g}]", ""
    if flags[_ADD] > 0:
        yield _ADD, f"add[domain=features,stddev={flags[_ADD]:g}]", ""


def translate_old_augmentation(given: Mapping[str, Any], step_ms: float = 20) -> Translation:
    """`given` holds the flags that the user gave, by name. Those of other subjects are passed over."""
    # Imported here since --help needs this module, and should not wait for pandas.
    from deepspeech_training.data.augment import parse_augmentations

    old = {name: value for name, value in given.items() if name in OLD_AUGMENTATION_FLAGS}
    flags = {**OLD_AUGMENTATION_FLAGS, **old}
    augment, notes = [], []
    for flag, spec, difference in _successors(flags, step_ms):
        try:
            parse_augmentations([spec])
        except UserError as error:
            raise UserError(f"--{flag} is out of range. It becomes {error}") from None
        augment.append(spec)
        notes.append(f'--{flag} runs as --augment "{spec}"' + (f"; {difference}." if difference else "."))
    for flag in old:
        switch = next((each for each in (_WARP, _MASKING, _SCALING) if flag.startswith(f"{each}_")), None)
        if flag in _SPLINE_FLAGS:
            notes.append(f"--{flag} has no effect: warp, which took the spline's place, has no such setting.")
        elif switch and not flags[switch]:
            notes.append(f"--{flag} has no effect without --{switch}.")
    return Translation(tuple(augment), tuple(notes))
