"""`deepspeech-training check`: what is wrong with a data set, and its statistics."""

import argparse
import os
from typing import List, Optional

import numpy as np

from deepspeech_training.cli.arguments import Parser
from deepspeech_training.data import report
from deepspeech_training.data.check import REMARKS, CheckResult, check_set, find_shared_clips
from deepspeech_training.data.clips import ClipSet, Finding
from deepspeech_training.data.manifests import manifest_form, write_manifest
from deepspeech_training.data.prepare import alphabet_from_manifests, save_findings
from deepspeech_training.data.settings import CheckSettings
from deepspeech_training.data.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import replacing
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.runtime.files import exists, is_remote


def _parser() -> Parser:
    parser = Parser(
        prog="deepspeech-training check",
        description="Decode every clip, report what cannot be trained on, and describe the rest.",
        epilog="The exit status is 1 if a set has unusable rows and --write_clean has not cleaned it.",
    )
    add = parser.add_argument
    add("sets", nargs="+", metavar="MANIFEST", help="CSV, Common Voice TSV, JSON Lines or SDB; a,b is one set of two")
    labels = parser.add_mutually_exclusive_group().add_argument
    labels("--alphabet_config_path", metavar="FILE", help="the alphabet (default: English)")
    labels("--bytes_output_mode", action="store_true", help="check for a model that outputs UTF-8 bytes")
    labels("--write_alphabet", metavar="FILE", help="make an alphabet from the transcripts, and check against it")
    add("--drop_unknown_characters", action="store_true", help="remove characters that the alphabet lacks")
    add("--write_clean", metavar="FILE", help="the last set less its bad, repeated and shared clips")
    add("--write_findings", metavar="FILE", help="every finding, as CSV (default: in the cache folder)")
    add("--force", action="store_true", help="replace output files that exist; an input is never replaced")
    add = parser.add_argument_group("as in training").add_argument
    add("--max_clip_seconds", type=float, default=CheckSettings.max_clip_seconds, metavar="S", help="(%(default)g)")
    add("--audio_sample_rate", type=int, default=FeatureSettings.sample_rate, metavar="HZ", help="(%(default)d)")
    add("--feature_win_len", type=int, default=FeatureSettings.window_ms, metavar="MS", help="(%(default)d)")
    add("--feature_win_step", type=int, default=FeatureSettings.step_ms, metavar="MS", help="(%(default)d)")
    return parser


def main(argv: List[str]) -> int:
    options = _parser().read(argv, intermixed=True)
    sets = [[name] if exists(name) else list(filter(None, name.split(","))) for name in options.sets]
    manifests = [path for paths in sets for path in paths]
    rate = options.audio_sample_rate
    framing = FeatureSettings(rate, options.feature_win_len, options.feature_win_step, rate / 2).framing
    settings = CheckSettings("skip", options.drop_unknown_characters, options.max_clip_seconds)
    _check_paths(options, manifests)
    alphabet = _alphabet(options, manifests)

    results: List[CheckResult] = []
    findings: List[Finding] = []
    for paths in sets:
        result = check_set(paths, alphabet, framing, settings)
        shared = [finding for earlier in results for finding in find_shared_clips(earlier.clips, result.clips)]
        print("\n".join(_describe(result, shared, settings)), end="\n\n")
        results.append(result)
        findings += result.findings + shared

    if options.write_findings:
        report.write_findings(options.write_findings, findings)
        print(f"All findings are in {options.write_findings}")
    elif findings:
        print(save_findings(",".join(manifests), findings))
    if options.write_clean:
        clean = _cleaned(results.pop(), results)
        write_manifest(options.write_clean, clean)
        print(f"Wrote {options.write_clean}: {report.summarize(clean)}")
    return int(any(result.unusable_count or not result.row_count for result in results))


def _check_paths(options: argparse.Namespace, manifests: List[str]) -> None:
    """Refuse at once what would otherwise fail, or do harm, after all the audio has been decoded."""

    def identity(path: Optional[str]) -> Optional[str]:
        return os.path.realpath(path) if path and not is_remote(path) else path

    for path in shards(manifests):
        if not exists(path):
            raise UserError(f"Cannot read the manifest {path}: there is no such file.")
    taken = set(map(identity, [*shards(manifests), options.alphabet_config_path]))
    for flag in ("write_alphabet", "write_clean", "write_findings"):
        path = getattr(options, flag)
        if not path:
            continue
        if identity(path) in taken:
            raise UserError(f"--{flag} {path} is also an input or another output. Choose another name.")
        if exists(path) and not options.force:
            raise UserError(f"--{flag} {path} exists. Choose another name, or replace it with --force.")
        taken.add(identity(path))
    if options.write_clean:
        manifest_form(options.write_clean)


def _alphabet(options: argparse.Namespace, manifests: List[str]) -> Alphabet:
    if options.bytes_output_mode:
        return Alphabet.utf8_bytes()
    if not options.write_alphabet:
        return read_alphabet(options.alphabet_config_path) if options.alphabet_config_path else Alphabet.english()
    alphabet = alphabet_from_manifests(manifests)
    with replacing(options.write_alphabet) as file:
        file.write(alphabet.to_text().encode("utf-8"))
    print(f"Wrote {options.write_alphabet}: {alphabet.size} labels.")
    unspoken = report.list_unspoken_labels(alphabet)
    print("\n".join([*unspoken, ""]))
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
