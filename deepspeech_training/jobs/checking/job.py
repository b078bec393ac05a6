"""What is wrong with a data set, its statistics, and what a model disputes in it."""

import contextlib
import os
from dataclasses import replace
from typing import List, Optional, Sequence

import numpy as np

from deepspeech_training.corpus import report
from deepspeech_training.corpus.check import REMARKS, CheckResult, check_set, find_shared_clips
from deepspeech_training.corpus.clips import ClipSet, Finding
from deepspeech_training.corpus.label_census import MOST_LISTED, LabelCensus
from deepspeech_training.corpus.manifests import manifest_form, write_manifest
from deepspeech_training.corpus.prepare import alphabet_from_manifests, report_path, save_findings
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.corpus.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import say
from deepspeech_training.io.storage import absolute, check_destinations, write_file
from deepspeech_training.jobs.checking.settings import USUAL_PAGE_CLIPS, CheckOptions
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.base.files import exists, join
from deepspeech_training.runtime.base.settings import given_or, split_list
from deepspeech_training.runtime.features import FeatureSettings, Framing
from deepspeech_training.runtime.model import AcousticModel

_INNER_FOLDERS = ("sets", "clips", "audios")  # of a build, and of Common Voice
_MOST_PAGE_CLIPS = 1000  # tens of megabytes, and more than anyone hears at one sitting


def check_sets(names: Sequence[str], options: CheckOptions) -> List[CheckResult]:
    """A result for each name, which is a manifest, or several with commas between."""
    if not names:
        raise UserError("There is nothing to check. Give a manifest.")
    sets = [list(split_list(name)) for name in names]
    manifests = [path for paths in sets for path in paths]
    settings = CheckSettings("skip", options.drop_unknown_characters, options.max_clip_seconds, channel=options.channel)
    _check_paths(options, manifests)
    if options.model:
        options = _with_ranking_defaults(options, manifests, len(sets))
    alphabet = _given_alphabet(options)
    with _open_model(options, alphabet) if options.model else contextlib.nullcontext() as network:
        framing = _framing(options, network.features if network else FeatureSettings())
        if options.write_alphabet:
            alphabet = _write_alphabet(options.write_alphabet, manifests)
        alphabet = alphabet or (network.alphabet if network else _corpus_alphabet(manifests))
        results = _check(sets, alphabet, framing, settings, options.write_findings)
        if network:
            _rank(network, results, options)
    if options.write_clean:
        clean = _cleaned(results[-1], results[:-1])
        write_manifest(options.write_clean, clean)
        say(f"Wrote {options.write_clean}: {report.summarize(clean)}")
    return results


def _check(
    sets: List[List[str]], alphabet: Alphabet, framing: Framing, settings: CheckSettings, findings_path: Optional[str]
) -> List[CheckResult]:
    results: List[CheckResult] = []
    findings: List[Finding] = []
    for paths in sets:
        result = check_set(paths, alphabet, framing, settings)
        shared = [finding for earlier in results for finding in find_shared_clips(earlier.clips, result.clips)]
        say("\n".join(_describe(result, shared, settings)) + "\n")
        results.append(result)
        findings += result.findings + shared

    if findings_path:
        report.write_findings(findings_path, findings)
        say(f"All findings are in {findings_path}")
    elif findings:
        say(save_findings(",".join(path for paths in sets for path in paths), findings))
    return results


def _rank(network: AcousticModel, results: List[CheckResult], options: CheckOptions) -> None:
    """Each set by itself: a model disputes a set that it was trained on far less than another."""
    from deepspeech_training.evaluation.dispute_report import ranking_lines, write_page, write_ranking
    from deepspeech_training.evaluation.disputes import rank_disputes  # numba takes half a second to import

    rankings = []
    for result in results:
        durations = result.clips.durations
        clips = result.clips.select((durations > 0) & (durations <= options.max_clip_seconds))
        if len(clips) < result.row_count:
            left_out = report.counted(result.row_count - len(clips), "row")
            say(f"The ranking leaves out {left_out} of {clips.name}, whose audio is unreadable or too long.")
        if len(clips):
            rankings.append(rank_disputes(network, clips))
            say("\n".join(["", *ranking_lines(rankings[-1])]))
    if rankings:
        write_ranking(options.write_ranking, rankings)
        write_page(options.write_page, rankings, network.description, options.page_clips or USUAL_PAGE_CLIPS)
        say(f"\nThe whole ranking is in {options.write_ranking}\nListen to its top in {options.write_page}")


def _check_paths(options: CheckOptions, manifests: List[str]) -> None:
    """Refuse at once what would otherwise fail, or do harm, after all the audio has been decoded."""
    for path in shards(manifests):
        if not exists(path):
            raise UserError(f"Cannot read the manifest {path}: there is no such file.")
    inputs = [*shards(manifests), options.alphabet_config_path, options.model]
    taken = {os.path.realpath(path) for path in inputs if path}
    for flag in ("write_alphabet", "write_clean", "write_findings", "write_ranking", "write_page"):
        path = getattr(options, flag)
        if not path:
            continue
        if os.path.realpath(path) in taken:
            raise UserError(f"--{flag} {path} is also an input or another output. Choose another name.")
        if exists(path) and not options.force:
            raise UserError(f"--{flag} {path} exists. Choose another name, or replace it with --force.")
        taken.add(os.path.realpath(path))
    if options.write_clean:
        manifest_form(options.write_clean)


def _with_ranking_defaults(options: CheckOptions, manifests: List[str], set_count: int) -> CheckOptions:
    most = max(1, _MOST_PAGE_CLIPS // set_count)
    page_clips = given_or(options.page_clips, min(USUAL_PAGE_CLIPS, most))
    if not 1 <= page_clips <= most:
        raise UserError(f"--page_clips must be from 1 to {most}: a page holds {_MOST_PAGE_CLIPS} clips in all.")
    ranking = options.write_ranking or report_path(",".join(manifests), "disputed.csv")
    page = options.write_page or report_path(",".join(manifests), "disputed.html")
    check_destinations([(ranking, "--write_ranking"), (page, "--write_page")], ())
    return replace(options, page_clips=page_clips, write_ranking=ranking, write_page=page)


def _given_alphabet(options: CheckOptions) -> Optional[Alphabet]:
    if options.bytes_output_mode:
        return Alphabet.utf8_bytes()
    return read_alphabet(options.alphabet_config_path) if options.alphabet_config_path else None


def _corpus_alphabet(manifests: List[str]) -> Alphabet:
    """The alphabet.txt that `build` would use. The choice is printed, since the findings depend on it."""
    folders = [os.path.dirname(absolute(path)) for path in manifests]
    folders += [os.path.dirname(folder) for folder in folders if os.path.basename(folder) in _INNER_FOLDERS]
    paths = filter(exists, (join(folder, "alphabet.txt") for folder in dict.fromkeys(folders)))
    alphabets = {path: read_alphabet(path) for path in paths}
    if len({frozenset(alphabet.labels) for alphabet in alphabets.values()}) > 1:
        raise UserError(f"The sets have different alphabets: {', '.join(alphabets)}. Give --alphabet_config_path one.")
    for path, alphabet in alphabets.items():
        say(f"The alphabet is the corpus's, {path}.\n")
        return alphabet
    say(
        "English is assumed, since there is no alphabet.txt beside the manifests. For another language, give "
        "--alphabet_config_path FILE, or make one with --write_alphabet FILE.\n"
    )
    return Alphabet.english()


def _open_model(options: CheckOptions, alphabet: Optional[Alphabet]) -> AcousticModel:
    """DeepSpeech's checkpoints record neither their alphabet nor all their features, so flags may tell them."""
    from deepspeech_training.backends.exports import is_export  # A check without a model does not wait for these.
    from deepspeech_training.loading import ModelSource, open_network
    from deepspeech_training.spec import ModelRequest

    request = ModelRequest(
        audio_sample_rate=options.audio_sample_rate,
        feature_win_len=options.feature_win_len,
        feature_win_step=options.feature_win_step,
        feature_mel_limit=options.feature_mel_limit,
        bytes_output_mode=options.bytes_output_mode or None,
        alphabet=None if options.bytes_output_mode else alphabet,
    )
    return open_network(ModelSource(options.model, request=ModelRequest() if is_export(options.model) else request))


def _framing(options: CheckOptions, usual: FeatureSettings) -> Framing:
    rate = given_or(options.audio_sample_rate, usual.sample_rate)
    window, step = given_or(options.feature_win_len, usual.window_ms), given_or(options.feature_win_step, usual.step_ms)
    return FeatureSettings(rate, window, step, rate / 2).framing


def _write_alphabet(path: str, manifests: List[str]) -> Alphabet:
    alphabet = alphabet_from_manifests(manifests)
    write_file(path, alphabet.to_text().encode("utf-8"))
    census = LabelCensus(manifests, alphabet)
    say("\n".join([f"Wrote {path}: {alphabet.size} labels.", *census.table()]))
    if alphabet.size > MOST_LISTED:
        table = report_path(",".join(manifests), "labels.csv")
        census.write_table(table)
        say(f"All labels are in {table}")
    say("\n".join([*census.doubts(), *report.list_unspoken_labels(alphabet, manifests), ""]))
    return alphabet


def _describe(result: CheckResult, shared: List[Finding], settings: CheckSettings) -> List[str]:
    if not result.row_count:
        return [f"{result.clips.name} lists no clips."]
    readable = result.clips.select(result.clips.durations > 0)
    lines = [f"Readable: {report.summarize(readable)}", *(report.statistics(readable) if len(readable) else [])]
    faults = result.faults
    if faults:
        share = f"{result.unusable_count} of {report.counted(result.row_count, 'row')}"
        fraction = result.unusable_count / result.row_count
        lines.append(f"Unusable: {share} ({fraction:.1%}): {report.count_by_kind(faults)}")
        lines += report.first_few(faults)
    else:
        lines.append("Unusable: none")
    lines += report.list_unknown_characters(result.unknown_characters, settings.drop_unknown_characters)
    remarks = shared + [finding for finding in result.findings if finding.kind in REMARKS]
    if remarks:
        lines += [f"Worth a look: {report.count_by_kind(remarks)}", *report.first_few(remarks)]
    return [result.clips.name, *(f"  {line}" for line in lines)]


def _cleaned(result: CheckResult, earlier: List[CheckResult]) -> ClipSet:
    keep = result.usable & ~result.repeats
    for other in earlier:
        keep &= ~np.isin(result.clips.columns["checksum"], other.clips.columns["checksum"])
    if not keep.any():
        raise UserError(f"No clip of {result.clips.name} is left to write.")
    return result.clips.select(keep)
