"""Flags of DeepSpeech 0.5 to 0.9 and Coqui STT that have another name here, no effect, or a replacement."""

from typing import Any, Dict, Tuple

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
