"""The flags of `build`, and the settings of all its stages from those and from what its two folders hold."""

import contextlib
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Dict

from deepspeech_training.cluster.config import ClusterSettings
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.export.settings import FORMATS_HELP
from deepspeech_training.flags import wiring
from deepspeech_training.flags.command import Groups
from deepspeech_training.flags.parser import ENCODER_RECIPE, parse_flags
from deepspeech_training.flags.table import GROUPS, SCORING, TRAINING
from deepspeech_training.flags.values import Flags, at_home
from deepspeech_training.jobs.building.settings import BuildOptions, Output
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.runtime.base.settings import EXPORT, TEST, TRAIN, Flag
from deepspeech_training.text.letters import remembered_letters
from deepspeech_training.training.settings import SIZE_FLAGS

if TYPE_CHECKING:  # They import pandas, which --help and a recogniser do without.
    from deepspeech_training.corpus.finding import CorpusFiles
    from deepspeech_training.jobs.building.plan import Build

NEW_LANGUAGE = "new-language"
_SAVES = "it saves in OUTPUT/checkpoints. To fine-tune a checkpoint, give it as --load_checkpoint_dir"
_TUNES = "it builds and tunes its own scorer. To try another afterwards, use `evaluate`"
_REPORTS = "it writes a report of each test into OUTPUT"
# The trainer's flags whose work `build` does itself, each with the reason.
_REFUSED = {
    **dict.fromkeys(("checkpoint_dir", "save_checkpoint_dir"), _SAVES),
    **dict.fromkeys(("scorer_path", "lm_alpha", "lm_beta", "open_weights"), _TUNES),
    **dict.fromkeys(("phrases", "phrase_threshold"), "phrases need no training. Give them to `evaluate` afterwards"),
    **dict.fromkeys(("test_output_file", "test_html_file"), _REPORTS),
    **dict.fromkeys(("one_shot_infer", "write_graph"), "that is for `train`"),
}
_OF_SCORER = (
    *("text", "words", "open_vocabulary", "order", "top_k", "prune", "units"),
    *("language", "replace", "text_layout"),
)
_CHANGES: Dict[str, Dict[str, Any]] = {
    "text": {
        "help": "more text for the scorer, as prose or a sentence to a line (.gz too); repeatable",
        "common": True,
    },
    "words": {"common": True},
    "language": {"help": "write out the numbers of the scorer's texts in this language, as in en", "common": True},
    "open_vocabulary": {"default": True, "common": True},
    "recipe": {"help": "the trainer's flags, under yours; by default new-language, fine-tune or encoder, as fits"},
    "train_files": {"help": "the training set, if the names in DATA do not tell it"},
    "dev_files": {"help": "the same for the set that chooses the checkpoint and the scorer's weights"},
    "test_files": {"help": "the same for the set that is reported on"},
    "alphabet_config_path": {"help": "by default DATA/alphabet.txt, or else one is written from the transcripts"},
    "load_checkpoint_dir": {"help": "a checkpoint to fine-tune"},
    "summary_dir": {"help": "TensorBoard folder; by default OUTPUT/summaries"},
    "export_dir": {"help": "folder for the exports; by default OUTPUT/model", "common": False},
    "export_format": {"help": FORMATS_HELP, "default": ("pbmm", "tflite", "onnx")},
    "test_batch_size": {"default": 16},
    "resume": {"default": True, "common": False},
    "train_cudnn": {"common": False},
    "n_hidden": {"help": "width of the hidden layers"},
    "log_level": {"help": "1 prints the whole log too, 0 with TensorFlow's; 2 only warnings, 3 errors"},
    "show_progressbar": {"help": "a bar with the time left and the latest dev figure, or a few lines in a file"},
    "dev_split": {"help": "fraction of the training clips to hold out as dev; by default a tenth, if DATA has no dev"},
}
_ALL_GROUPS = {
    BuildOptions.GROUP: list(BuildOptions.declared_flags().values()),
    "The scorer": [flag for name, flag in SCORING.table.items() if name in _OF_SCORER],
    **{title: flags for title, flags in GROUPS.items() if title != ClusterSettings.GROUP},
}
BUILDING = TRAINING._replace(
    groups={
        title: [flag._replace(**_CHANGES.get(flag.name, {})) for flag in flags if flag.name not in _REFUSED]
        for title, flags in _ALL_GROUPS.items()
    },
    usage="""deepspeech-training build DATA OUTPUT [--recipe NAME] [--text FILE]... [FLAGS]
Trains on the manifests in the folder DATA, builds and tunes a scorer, tests, and exports, all into the folder OUTPUT.
Run it again to go on after an interruption. The full log goes to OUTPUT/build.log.""",
    arguments="DATA OUTPUT",
    unused=(),
    implied=(TRAIN, "dev_files", TEST, EXPORT, "scorer_path", "open_vocabulary"),
)


def _goes_on_from_an_encoder(flags: Flags, output: str) -> bool:
    """Whether the run in OUTPUT has one, or else the checkpoint to fine-tune. Neither needs the flag then."""
    from deepspeech_training.checkpoints.catalog import Catalog, open_location  # --help does without it.

    source = "" if flags.load_train == "init" else flags.load_checkpoint_dir
    for location in filter(None, (output and Output(at_home(output)).checkpoints, source)):
        # The build itself reports what cannot be read.
        with contextlib.suppress(UserError, OSError), open_location(location) as (folder, _):
            newest = Catalog(folder).newest
            if newest:
                return not newest.spec.features.are_mfccs
    return False


def default_recipe(flags: Flags, output: str = "") -> str:
    if flags.encoder or _goes_on_from_an_encoder(flags, output):
        return ENCODER_RECIPE
    return "fine-tune" if flags.load_checkpoint_dir else NEW_LANGUAGE


def groups_under(recipe: str) -> Groups:
    """For the help: each flag with the default that a build with this recipe uses."""
    values = parse_flags(["--recipe", recipe], BUILDING.table).given
    sized = {"n_hidden", *SIZE_FLAGS} - set(values) if values.get("size_from_data") else set()
    unset = {"log_level", *sized}
    if "train_batch_seconds" in {*values, *sized}:
        sized.discard("train_batch_size")
        unset.add("train_batch_size")

    def shown(flag: Flag) -> Flag:
        note = " [chosen by the hours of speech]" if flag.name in sized else ""
        if flag.name in ("n_hidden", "network") and values.get("require_source"):
            note = " [the source's]"
        if note or flag.name in unset:
            return flag._replace(help=flag.help + note, default=type(flag.default)())
        return flag._replace(default=values.get(flag.name, flag.default))

    return {title: list(map(shown, flags)) for title, flags in BUILDING.groups.items()}


def _refuse_mistakes(data: str, output: str, flags: Flags) -> None:
    for name in set(flags.given) & set(_REFUSED):
        if flags.given[name]:
            raise UserError(f"`build` does not take --{name}: {_REFUSED[name]}.")
    for name in ("dev", "test"):
        if getattr(flags, f"{name}_split") and getattr(flags, f"{name}_files"):
            raise UserError(f"--{name}_split stands in for --{name}_files. Leave one of them out.")
    if not data or not output or is_remote(output):
        raise UserError("`build` needs two folders: DATA, which has the manifests, and OUTPUT, on this machine.")


def _scorer_flags(flags: Flags, corpus: "CorpusFiles", output: Output) -> Flags:
    labels = "bytes_output_mode" if flags.bytes_output_mode else "alphabet_config_path"
    names = (*_OF_SCORER, labels, "drop_unknown_characters")
    given = {name: flags.given[name] for name in names if name in flags.given}
    found = [corpus.text] if corpus.text and flags.corpus_text else []
    texts = {os.path.realpath(path): path for path in (*flags.train_files, *found, *flags.text)}
    given.update(text=tuple(texts.values()), output=output.untuned_scorer, dev_files=corpus.dev)
    letters = remembered_letters(corpus.folder)
    given.update({} if letters is None else {"letters": letters})
    return Flags(SCORING.table, given)


def build_from_flags(data: str, output_folder: str, flags: Flags) -> "Build":
    from deepspeech_training.corpus.finding import find_corpus
    from deepspeech_training.corpus.supervisions import SETS
    from deepspeech_training.jobs.building.plan import Build

    _refuse_mistakes(data, output_folder, flags)
    output = Output(at_home(output_folder))
    fractions = {name: flags.given.pop(f"{name}_split", None) for name in ("dev", "test")}
    named = {name: getattr(flags, f"{name}_files") for name in SETS}
    corpus = find_corpus(at_home(data), named, held_out=[name for name in fractions if fractions[name]])
    for name in SETS:  # One that is lacking will be held out.
        flags.given[f"{name}_files"] = getattr(corpus, name) or (os.path.join(output.held_out_sets, f"{name}.csv"),)
    defaults = {
        **{name: changes["default"] for name, changes in _CHANGES.items() if "default" in changes},
        "summary_dir": output.summaries,
        "export_dir": output.model,
    }
    if flags.encoder or flags.recipe_name == ENCODER_RECIPE:
        defaults["export_format"] = ("onnx",)
    if corpus.alphabet and not flags.bytes_output_mode:
        defaults["alphabet_config_path"] = corpus.alphabet
    given = {**defaults, **flags.given, "scorer_path": output.scorer, "save_checkpoint_dir": output.checkpoints}
    given["load_checkpoint_dir"] = flags.load_checkpoint_dir or output.checkpoints
    flags = Flags(flags.table, given, from_recipe=flags.from_recipe)
    # The trainer stores its flags in flags.txt, which `train --flagfile` must be able to read.
    trainers = {name: value for name, value in given.items() if name in TRAINING.trainers}
    job = wiring.job_from_flags(Flags(flags.table, trainers, from_recipe=flags.from_recipe))
    if job.cluster:
        raise UserError("`build` runs on one machine, and TF_CONFIG lists several. Unset it, or use `train`.")
    assert job.train and job.test and job.export
    # The stock client searches with the export's beam.
    beam_width = given.get("beam_width", job.export.beam_width)
    return Build(
        corpus=corpus,
        output=output,
        fractions=fractions,
        model=job.source,
        train=job.train,
        scorer=wiring.scorer_settings(_scorer_flags(flags, corpus, output))[0],
        search=flags.make(TuningSettings),
        test=job.test,
        client_decoder=replace(job.test.decoder, beam_width=beam_width, vocabulary="closed"),
        export=job.export,
        options=flags.make(BuildOptions),
    )
