"""From manifests to the clips that a run uses: read, check, apply `--bad_clips`, and say what was found."""

import hashlib
import itertools
import logging
import os
from typing import List, Mapping, Sequence, Set, Tuple

import numpy as np

from deepspeech_training.corpus import report
from deepspeech_training.corpus.check import (
    NO_TRANSCRIPT,
    REMARKS,
    UNKNOWN_CHARACTERS,
    CheckResult,
    check_set,
    find_shared_clips,
)
from deepspeech_training.corpus.clips import ClipSet, Finding
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.measure import Limit, readable_clips
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.io.storage import absolute, cache_folder
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import is_audio_file
from deepspeech_training.runtime.features import Framing
from deepspeech_training.runtime.spelling import compose, is_turkic, lower_case

log = logging.getLogger(__name__)

AUTO_SKIP_PERCENT = 5
_TEXT_FAULTS = (NO_TRANSCRIPT, UNKNOWN_CHARACTERS)  # These are found in rows whose audio is never opened, too.


def prepare_training_set(
    paths: Sequence[str],
    alphabet: Alphabet,
    framing: Framing,
    settings: CheckSettings,
    limit: int = 0,
    reverse: bool = False,
) -> ClipSet:
    """The usable clips of a training, dev or metrics set, shortest first.

    With a limit, the clips to decode are picked by their sizes.
    """
    decoded = Limit(limit, reverse) if limit > 0 else None
    result = check_set(paths, alphabet, framing, settings, decoded)
    name, bad, total = result.clips.name, result.unusable_count, result.row_count
    if not total:
        raise UserError(f"{name} lists no clips.")
    if bad:
        headline = f"{bad} of the {report.counted(total, 'clip')} in {name} ({bad / total:.1%}) cannot be used"
        details = _describe_faults(result, settings)
        if bad == total:
            raise UserError(f"{headline}: {details}")
        if settings.bad_clips == "stop" or (settings.bad_clips == "auto" and 100 * bad > AUTO_SKIP_PERCENT * total):
            rule = "allows none" if settings.bad_clips == "stop" else f"allows {AUTO_SKIP_PERCENT}%"
            advice = f"--bad_clips {settings.bad_clips} {rule}. Fix them, or leave them out with --bad_clips skip."
            raise UserError(f"{headline}: {details}\n{advice}")
        log.warning("%s and will be skipped: %s", headline, details)
    _log_remarks(result, settings)
    return _arrange(result.clips.select(result.usable), limit, reverse)


def prepare_test_set(
    path: str, alphabet: Alphabet, framing: Framing, settings: CheckSettings, limit: int = 0, reverse: bool = False
) -> Tuple[ClipSet, List[Finding]]:
    """Every clip whose audio can be read, shortest first, and one finding for each row whose audio cannot."""
    decoded = Limit(limit, reverse, takes_flawed=True) if limit > 0 else None
    result = check_set([path], alphabet, framing, settings, decoded)
    if not result.row_count:
        raise UserError(f"{path} lists no clips.")
    clips = result.clips.select(result.clips.durations > 0)
    kept_lines = set(clips.columns["line"].tolist())
    # Of a row's findings, the one about its audio comes first.
    lost = (each for each in result.findings if each.line not in kept_lines and each.kind not in _TEXT_FAULTS)
    unreadable = [next(group) for _, group in itertools.groupby(lost, key=lambda finding: finding.line)]
    if not len(clips):
        raise UserError(f"No audio in {path} can be read: {_describe_faults(result, settings)}")
    if result.unusable_count:
        log.warning(
            "Of the %d rows in %s, %d cannot be read and are left out of the test, and %d are flawed but count: %s",
            result.row_count,
            path,
            len(unreadable),
            result.unusable_count - len(unreadable),
            _describe_faults(result, settings),
        )
    _log_remarks(result, settings)
    return _arrange(clips, limit, reverse), unreadable


def read_clips(paths: Sequence[str], labelled: bool = False) -> ClipSet:
    """Every readable clip of manifests and bare audio files, shortest first, with any transcript as written."""
    for path in filter(is_audio_file, paths if labelled else ()):
        raise UserError(f"{path} is audio with no transcript. Add --unlabeled, or list it in a manifest.")
    parts = [readable_clips(path, labelled, [absolute(path)] if is_audio_file(path) else None) for path in paths]
    return ClipSet.concatenate(",".join(paths), parts).shortest_first()


def _arrange(clips: ClipSet, limit: int, reverse: bool) -> ClipSet:
    order = np.argsort(clips.durations, kind="stable")
    clips = clips.select((order[::-1] if reverse else order)[: limit if limit > 0 else None])
    log.info("%s: %s", clips.name, report.summarize(clips), extra=HEADLINE)
    return clips


def _describe_faults(result: CheckResult, settings: CheckSettings) -> str:
    faults = result.faults
    lines = [f"{report.count_by_kind(faults)}.", *report.first_few(faults)]
    if not settings.drop_unknown_characters:
        lines += report.list_unknown_characters(result.unknown_characters, dropped=False)
    return "\n".join([*lines, save_findings(result.clips.name, result.findings, settings.report_dir)])


def _log_remarks(result: CheckResult, settings: CheckSettings) -> None:
    if result.unchecked_count:
        decoded = report.counted(int(np.count_nonzero(result.clips.durations)), "clip")
        log.info("%s: for its limit, only %s, picked by size, had to be decoded.", result.clips.name, decoded)
    if settings.drop_unknown_characters and result.unknown_characters:
        log.info("%s", "\n".join(report.list_unknown_characters(result.unknown_characters, dropped=True)))
    remarks = [finding for finding in result.findings if finding.kind in REMARKS]
    if remarks:
        name = result.clips.name
        where = "" if result.unusable_count else save_findings(name, result.findings, settings.report_dir)
        log.info(
            "%s", f"{name}: kept, but worth a look: {report.count_by_kind(remarks)}. {where}".rstrip(), extra=HEADLINE
        )


def report_path(set_name: str, ending: str, folder: str = "") -> str:
    """A file that is named after a set, by default in the cache folder."""
    stem = os.path.splitext(os.path.basename(set_name.split(",")[0]))[0][:100]
    # Sets from different folders often have the same file name.
    tag = hashlib.sha256(os.fsencode(absolute(set_name))).hexdigest()[:8]
    return os.path.join(folder or cache_folder() / "findings", f"{stem}-{tag}.{ending}")


def save_findings(set_name: str, findings: Sequence[Finding], folder: str = "") -> str:
    """Write a set's findings to a file named after it, and return a sentence that says where."""
    path = report_path(set_name, "findings.csv", folder)
    try:
        report.write_findings(path, findings)
    except OSError as error:
        return f"The findings could not be written to {path}: {error.strerror}."
    return f"All findings are in {path}"


def warn_of_shared_clips(sets: Mapping[str, ClipSet]) -> None:
    """Warn of audio that is in two of the sets, which makes the later one's results look better than they are."""
    for (earlier_name, earlier), (later_name, later) in itertools.combinations(sets.items(), 2):
        shared = find_shared_clips(earlier, later)
        if shared:
            log.warning(
                "%s shares %d of its %s with %s, so it is no independent measure. The first: %s",
                later_name,
                len(shared),
                report.counted(len(later), "clip"),
                earlier_name,
                shared[0],
            )


def warn_if_model_labelled(clips: ClipSet) -> None:
    """For a set that a model is judged on."""
    count = int(clips.model_labelled.sum())
    if count:
        log.warning("%s: %s", clips.name, report.model_labelled_caution(count, len(clips)))


def alphabet_from_manifests(paths: Sequence[str]) -> Alphabet:
    """The characters of the transcripts, composed and in lower case, in code point order after the space."""
    words: Set[str] = set()
    for path in paths:
        for transcript in read_manifest(path)[0].transcripts:
            words.update(transcript.split())
    text = compose(" ".join(words))
    # Capitals are folded as the finished alphabet will fold them.
    turkic = is_turkic(text)
    labels = set(compose(lower_case(text, turkic))) - {" ", "\0"}
    if "ı" in labels and not turkic and "I" in text:
        labels.remove("ı")
        log.warning("The alphabet leaves out ı. It is rare here, and with it every I would become ı, as in Turkish.")
    if not labels:
        raise UserError(f"There is no text in {', '.join(paths)} to make an alphabet from.")
    return Alphabet((" ", *sorted(labels)))
