# Written by bin/write_keywords.py from the settings. Do not edit.
# fmt: off
# ruff: noqa: E501
from os import PathLike
from typing import Any, Iterable

from typing_extensions import TypedDict

_Text = str | PathLike[str] | None
_List = _Text | float | Iterable[Any]

class _Part0(TypedDict, total=False):
    recipe: _Text
    summary_dir: _Text
    train_files: _List
    metrics_files: _List
    dev_split: float | None
    dev_batch_size: int | None
    limit_train: int | None
    limit_dev: int | None
    reverse_dev: bool | None
    train_weights: _List
    dev_augment: _List
    bad_clips: _Text
    feature_cache: _Text
    cache_for_epochs: int | None
    loader_workers: int | None
    encoder_copies: int | None
    scratch_gb: float | None
    epochs: int | None
    learning_rate: float | None
    force_initialize_learning_rate: bool | None
    early_stop: bool | None
    es_epochs: int | None
    es_min_delta: float | None
    reduce_lr_on_plateau: bool | None
    plateau_epochs: int | None
    plateau_reduction: float | None
    warmup_steps: int | None
    lr_schedule: _Text
    best_by: _Text
    validate_every: int | None
    learning_rate_width: int | None
    first_dev_step: int | None
    train_batch_size: int | None
    train_batch_seconds: float | None
    batch_order: _Text
    reverse_train: bool | None
    shuffle_start: int | None
    random_seed: int | None
    skip_batch_test: bool | None
    size_from_data: bool | None
    dropout_rate: float | None
    dropout_rate2: float | None
    dropout_rate3: float | None
    dropout_rate6: float | None
    beta1: float | None
    beta2: float | None
    epsilon: float | None
    gradient_accumulation: int | None
    freeze_layers: _List
    clip_gradient_norm: float | None
    weight_decay: float | None
    normalize_features: bool | None
    average_weights: float | None
    optimizer: _Text
    recurrent_dropout: float | None
    confidence_penalty: float | None
    encoder_layers: _List
    load_train: _Text
    require_source: bool | None
    resume: bool | None
    drop_source_layers: int | None
    checkpoint_secs: float | None
    max_to_keep: int | None
    towers: int | None
    automatic_mixed_precision: bool | None

class _Part1(TypedDict, total=False):
    checkpoint_dir: _Text

class _Part2(TypedDict, total=False):
    log_level: int | None

class _Part3(TypedDict, total=False):
    show_progressbar: bool | None

class _Part4(TypedDict, total=False):
    dev_files: _List

class _Part5(TypedDict, total=False):
    drop_unknown_characters: bool | None

class _Part6(TypedDict, total=False):
    max_clip_seconds: float | None

class _Part7(TypedDict, total=False):
    read_buffer: _Text
    augment: _List
    test_files: _List
    test_batch_size: int | None
    limit_test: int | None
    reverse_test: bool | None
    report_count: int | None
    ignore_marks: _List

class _Part8(TypedDict, total=False):
    channel: int | None

class _Part9(TypedDict, total=False):
    alphabet_config_path: _Text

class _Part10(TypedDict, total=False):
    n_hidden: int | None
    layer_norm: bool | None
    relu_clip: float | None
    source_alphabet: _Text
    network: _Text
    encoder: _Text
    load_checkpoint_dir: _Text
    train_cudnn: bool | None
    lstm_kernel: _Text
    require_gpu: bool | None
    inter_op_parallelism_threads: int | None
    intra_op_parallelism_threads: int | None
    use_allow_growth: bool | None
    log_placement: bool | None

class _Part11(TypedDict, total=False):
    audio_sample_rate: int | None
    feature_win_len: int | None
    feature_win_step: int | None
    feature_mel_limit: float | None

class _Part12(TypedDict, total=False):
    bytes_output_mode: bool | None

class _Part13(TypedDict, total=False):
    save_checkpoint_dir: _Text

class _Part14(TypedDict, total=False):
    load_evaluate: _Text
    vocabulary: _Text

class _Part15(TypedDict, total=False):
    worker_timeout: float | None
    worker_start_timeout: float | None
    worker_listen_host: _Text
    one_shot_infer: _Text

class _Part16(TypedDict, total=False):
    test_output_file: _Text
    test_html_file: _Text

class _Part17(TypedDict, total=False):
    decoder: _Text
    beam_width: int | None
    cutoff_prob: float | None
    cutoff_top_n: int | None
    hot_words: _Text

class _Part18(TypedDict, total=False):
    scorer_path: _Text
    lm_alpha: float | None
    lm_beta: float | None
    open_weights: _Text
    phrase_threshold: float | None

class _Part19(TypedDict, total=False):
    phrases: _Text

class _Part20(TypedDict, total=False):
    export_tflite: bool | None
    export_dir: _Text
    export_file_name: _Text
    export_batch_size: int | None
    n_steps: int | None
    export_beam_width: int | None
    remove_export: bool | None
    export_format: _List
    export_quantize: bool | None
    export_zip: bool | None
    export_author_id: _Text
    export_model_name: _Text
    export_model_version: _Text
    export_contact_info: _Text
    export_license: _Text
    export_language: _Text
    export_min_ds_version: _Text
    export_max_ds_version: _Text
    export_description: _Text

class _Part21(TypedDict, total=False):
    corpus_text: bool | None
    test_split: float | None
    data_changed: bool | None
    compare_sound: bool | None
    lm_alpha_max: float | None
    lm_beta_max: float | None
    n_trials: int | None

class _Part22(TypedDict, total=False):
    open_vocabulary: bool | None
    units: _Text
    text: _List
    order: int | None
    top_k: int | None
    prune: _List
    words: _List
    text_layout: _Text

class _Part23(TypedDict, total=False):
    language: _Text
    replace: _Text

class _Part24(TypedDict, total=False):
    output: _Text
    default_alpha: float | None
    default_beta: float | None
    lm: _Text
    vocab: _Text
    added_share: float | None

class _Part25(TypedDict, total=False):
    model: _Text

class _Part26(TypedDict, total=False):
    letters: _Text

class _Part27(TypedDict, total=False):
    vad_aggressiveness: int | None
    batch_size: int | None

class _Part28(TypedDict, total=False):
    batch_seconds: float | None

class _Part29(TypedDict, total=False):
    audio_dir: _Text
    parts: _List
    tier: _List
    ignore_tier: _List
    tier_source: _List
    audio_column: _Text
    text_column: _Text
    speaker_column: _Text
    split_column: _Text
    start_column: _Text
    end_column: _Text
    dev_fraction: float | None
    test_fraction: float | None

class _Part30(TypedDict, total=False):
    text_extension: _Text

class _Part31(TypedDict, total=False):
    speaker_pattern: _Text
    max_seconds: float | None
    filter_alphabet: _Text
    normalize: bool | None
    space_after_every_character: bool | None
    validate_label_locale: _Text

class _Part32(TypedDict, total=False):
    text: _Text
    min_seconds: float | None
    min_score: float | None
    output_format: _List

class _Part33(TypedDict, total=False):
    teacher: _Text
    teacher_precision: _Text
    teacher_device: _Text
    teacher_language: _Text
    threads: int | None
    min_confidence: float | None
    keep_fraction: float | None
    min_language: float | None
    to_transcribe: int | None

class _Part34(TypedDict, total=False):
    write_alphabet: _Text
    write_clean: _Text
    write_findings: _Text
    force: bool | None
    write_ranking: _Text
    write_page: _Text
    page_clips: int | None

class Train(_Part0, _Part1, _Part2, _Part3, _Part4, _Part5, _Part6, _Part7, _Part8, _Part9, _Part10, _Part11, _Part12, _Part13, _Part14, _Part15, _Part16, _Part17, _Part18, _Part19, _Part20): ...
class Build(_Part0, _Part2, _Part3, _Part4, _Part5, _Part6, _Part7, _Part8, _Part9, _Part10, _Part11, _Part12, _Part14, _Part17, _Part20, _Part21, _Part22, _Part23): ...
class Evaluate(_Part1, _Part2, _Part3, _Part5, _Part6, _Part7, _Part8, _Part9, _Part10, _Part11, _Part12, _Part13, _Part14, _Part16, _Part17, _Part18, _Part19): ...
class Export(_Part1, _Part2, _Part3, _Part9, _Part10, _Part11, _Part12, _Part13, _Part14, _Part18, _Part20): ...
class BuildScorer(_Part1, _Part2, _Part4, _Part5, _Part9, _Part12, _Part22, _Part23, _Part24, _Part25, _Part26): ...
class LoadRecognizer(_Part1, _Part2, _Part3, _Part9, _Part10, _Part11, _Part12, _Part13, _Part14, _Part17, _Part18, _Part19, _Part27, _Part28): ...
class Label(_Part1, _Part2, _Part3, _Part8, _Part9, _Part14, _Part17, _Part18, _Part19, _Part23, _Part25, _Part26, _Part27, _Part31, _Part33): ...
class ImportCorpus(_Part2, _Part3, _Part8, _Part23, _Part26, _Part29, _Part30, _Part31): ...
class Align(_Part2, _Part3, _Part8, _Part9, _Part23, _Part25, _Part26, _Part30, _Part31, _Part32): ...
class Check(_Part2, _Part3, _Part5, _Part6, _Part8, _Part9, _Part11, _Part12, _Part25, _Part34): ...
