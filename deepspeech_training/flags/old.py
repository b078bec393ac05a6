"""Flags of DeepSpeech 0.5 to 0.9 and Coqui STT that have another name here, no effect, or a replacement."""

from dataclasses import dataclass
from typing import Any, Collection, Dict, Iterator, Mapping, Tuple, Union

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.settings import ANY, TRAIN, Flag

OLD_GROUP = "Older releases, and other spellings"
NO_EFFECT = "no effect: "  # starts the help of a flag that is accepted, with a warning
RETIRED = "retired. "  # starts the help of one that is refused, because going on would not do what was asked

_ALIASES = {
    "scorer": "scorer_path",
    "use_cudnn_rnn": "train_cudnn",
    "cudnn_checkpoint": "load_checkpoint_dir",
    "load": "load_train",
    "utf8": "bytes_output_mode",
    "export_min_stt_version": "export_min_ds_version",
    "export_max_stt_version": "export_max_ds_version",
    "checkpoint_dir": "model",
    "random_seed": "seed",
    "csv": "csv_files",
    "alpha": "alphabet_format",
    "unicode": "disable_unicode_variants",
}

_USE_A_SCORER = "Make a .scorer of the language model with `deepspeech-training scorer`, and give it as --scorer_path."
_WITHOUT_SUCCESSORS = [
    Flag("load_cudnn", False, f"{NO_EFFECT}every checkpoint loads on every kernel without it"),
    Flag("dropout_rate4", 0.0, f"{NO_EFFECT}the LSTM has no dropout, as in DeepSpeech"),
    Flag("dropout_rate5", 0.0, f"{NO_EFFECT}layer 5 takes --dropout_rate6, as in DeepSpeech"),
    Flag("use_seq_length", True, f"{NO_EFFECT}a .pb always has a length input, and a .tflite never"),
    Flag("shuffle_buffer", 1000, f"{NO_EFFECT}the whole epoch is shuffled"),
    Flag("normalize_sample_rate", True, f"{NO_EFFECT}audio is always converted to the model's rate"),
    Flag("vocab_file", "", f"{NO_EFFECT}it belongs to Coqui's Flashlight decoder; a scorer has its own vocabulary"),
    *(Flag(name, "", RETIRED + _USE_A_SCORER) for name in ("lm_binary_path", "lm", "lm_trie_path", "trie")),
    Flag("es_steps", 4, f"{RETIRED}Use --early_stop with --es_epochs, the stalled epochs that stop a run."),
    Flag("es_mean_th", 0.5, f"{RETIRED}Use --early_stop with --es_min_delta, the least gain that counts."),
    Flag("es_std_th", 0.5, f"{RETIRED}Early stopping now has only --es_epochs and --es_min_delta."),
    Flag("auto_input_dataset", "", f"{RETIRED}Use --train_files with --dev_split, and `check --write_alphabet`."),
    Flag("export_savedmodel", False, f"{RETIRED}No client loads a SavedModel. Use --export_dir alone, for a .pb."),
]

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
_AUGMENTATION: Dict[str, Union[bool, int, float]] = {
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

OLD_FLAGS = [
    flag._replace(limits=ANY, group=OLD_GROUP)
    for flag in (
        *_WITHOUT_SUCCESSORS,
        *(Flag(name, default, "becomes part of an --augment", TRAIN) for name, default in _AUGMENTATION.items()),
        Flag("shuffle_batches", True, "false is --batch_order sorted", TRAIN),
    )
]


def aliases_in(names: Collection[str]) -> Dict[str, str]:
    """The other spellings of a command's flags. A flag of its own wins over one."""
    return {old: new for old, new in _ALIASES.items() if new in names and old not in names}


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
    from deepspeech_training.feeding.augment import parse_augmentations

    old = {name: value for name, value in given.items() if name in _AUGMENTATION}
    flags = {**_AUGMENTATION, **old}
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
