"""Running a pretrained teacher in PyTorch: Whisper, or a CTC model. This module needs the extra [teacher]."""

import logging
import math
import re
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from torch.nn.functional import scaled_dot_product_attention

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.io.storage import digest
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.teachers.files import OMNILINGUAL, WHISPER, TeacherFiles, read_json
from deepspeech_training.teachers.labeller import Hypothesis, Labeller
from deepspeech_training.teachers.pretrained import blaming, device_and_type, load_extractor, load_pretrained

log = logging.getLogger(__name__)

_FIGURES = re.compile(r"[\d%$€£]")
# Whisper spells some scripts byte by byte, at three tokens to a letter.
_MOST_TOKENS_A_SECOND = 45
_LOOP_TOKENS = 48
# Whisper learnt from subtitles, which describe sounds: [music], (applause), ♪, or a few words in capitals.
_CAPTION_MARKS = re.compile(r"[\[\]*♪♫]|^\(.*\)\W*$")
_SHORTEST_CAPTION = 6  # in capitals; a shorter text may be an acronym


def _attend_by_products(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: None, scaling: float, **_: Any
) -> Tuple[torch.Tensor, None]:
    """Whisper's attention, for [clips, heads, places, width]. In bfloat16 on a CPU, PyTorch's takes twice as long."""
    places = query.shape[2]
    if module.is_causal:
        heard = scaled_dot_product_attention(query, key, value, is_causal=places > 1, scale=scaling)
    elif places == 1:
        heard = (key @ (query * scaling).mT).mT.softmax(-1) @ value
    else:  # Head by head, so that the scores stay in the cache.
        heads = zip((query * scaling).unbind(1), key.unbind(1), value.unbind(1))
        heard = torch.stack([(queries @ keys.mT).softmax(-1) @ values for queries, keys, values in heads], 1)
    return heard.transpose(1, 2), None


class _Teacher(Labeller):
    """The model of either kind."""

    def __init__(self, files: TeacherFiles, classes: Any, precision: str, device: str) -> None:
        self._device, self._type = device_and_type(device, precision)
        model = load_pretrained(files, classes, self._type)
        self._model = model.to(self._device)
        self.name = files.name
        self.identity = digest(files.weight_digests(), files.config, files.language, precision)
        where = f"{torch.get_num_threads()} CPU thread(s)" if self._device == "cpu" else self._device
        size = f"{model.num_parameters() / 1e6:.0f} M weights"
        log.info("Teacher: %s, %s, in %s on %s", self.name, size, str(self._type).replace("torch.", ""), where)


class WhisperTeacher(_Teacher):
    """Whisper, decoded greedily. Each clip stands alone, so an invention cannot spread to the next."""

    min_confidence = 0.4

    def __init__(self, files: TeacherFiles, precision: str, device: str) -> None:
        super().__init__(files, transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING, precision, device)
        if (self._device, self._type) == ("cpu", torch.bfloat16):
            transformers.AttentionInterface.register("products", _attend_by_products)
            self._model.set_attn_implementation("products")
        config = self._model.config
        generation = read_json(files.folder, "generation_config.json")
        self._tokenizer = transformers.WhisperTokenizer.from_pretrained(files.folder, local_files_only=True)
        self._features = transformers.WhisperFeatureExtractor(feature_size=config.num_mel_bins)
        self._languages: Dict[str, int] = {}
        self._language = files.language
        no_timestamps = generation["no_timestamps_token_id"]
        self._no_speech = no_timestamps - 1  # Its name differs between releases, and its place does not.
        task = []
        if generation.get("is_multilingual", True):
            self._languages = {token.strip("<|>"): index for token, index in generation["lang_to_id"].items()}
            task = [self._languages[files.language], generation["task_to_id"]["transcribe"]]
        self._prompt = [generation["decoder_start_token_id"], *task, no_timestamps]
        self._end = self._tokenizer.convert_tokens_to_ids("<|endoftext|>")  # Text comes before it, and controls after.
        texts = self._tokenizer.backend_tokenizer.decode_batch([[token] for token in range(self._end)])
        self._figures = torch.tensor([bool(_FIGURES.search(text)) for text in texts] + [False], device=self._device)

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[np.ndarray]) -> List[Hypothesis]:
        encoded = torch.cat([self._encode(clip) for clip in clips])
        prompts = torch.tensor([self._prompt] * len(clips), device=self._device)
        output = self._model.get_decoder()(input_ids=prompts, encoder_hidden_states=encoded, use_cache=True)
        # Before it is told the language, Whisper says which one it hears, or that it hears none.
        openings = self._logits(output.last_hidden_state[:, 0]).cpu()
        room = self._model.config.max_target_positions - len(self._prompt)
        limits = [min(room, math.ceil(_MOST_TOKENS_A_SECOND * len(clip) / SAMPLE_RATE)) for clip in clips]
        written = self._write(output, encoded, limits)
        return [self._hypothesis(opening, *each) for opening, each in zip(openings, written)]

    def _encode(self, clip: np.ndarray) -> torch.Tensor:
        features = self._features(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        return self._model.get_encoder()(features.to(self._device, self._type)).last_hidden_state

    def _logits(self, states: torch.Tensor) -> torch.Tensor:
        return self._model.get_output_embeddings()(states).float()

    def _write(self, output: Any, encoded: torch.Tensor, limits: List[int]) -> List[Tuple[List[int], List[float]]]:
        """Each clip's tokens and their log probabilities. A clip that is finished leaves the batch."""
        tokens: List[List[int]] = [[] for _ in limits]
        scores: List[List[float]] = [[] for _ in limits]
        active = list(range(len(limits)))
        while True:
            logits = self._logits(output.last_hidden_state[:, -1])[:, : self._end + 1]
            best_scores, best = self._without_figures(logits).log_softmax(-1).max(-1)
            for clip, token, score in zip(active, best.tolist(), best_scores.tolist()):
                tokens[clip].append(token)
                scores[clip].append(score)
            rows = [row for row, clip in enumerate(active) if self._goes_on(tokens[clip], limits[clip])]
            if not rows:
                return list(zip(tokens, scores))
            if len(rows) < len(active):
                output.cache.batch_select_indices(torch.tensor(rows, device=self._device))
                active, best, encoded = [active[row] for row in rows], best[rows], encoded[rows]
            output = self._model.get_decoder()(
                input_ids=best[:, None], encoder_hidden_states=encoded, cache=output.cache, use_cache=True
            )

    def _without_figures(self, logits: torch.Tensor) -> torch.Tensor:
        """Denied its digits, Whisper spells a number as it was spoken. It may not stop there and leave it out."""
        wants_figure = self._figures[logits.argmax(-1)]
        logits[wants_figure, self._end] = -math.inf
        return logits.masked_fill(self._figures, -math.inf)

    def _goes_on(self, tokens: List[int], limit: int) -> bool:
        last = tokens[-_LOOP_TOKENS:]
        is_looping = len(last) == _LOOP_TOKENS and len(set(zip(last, last[1:], last[2:]))) <= _LOOP_TOKENS // 3
        return tokens[-1] != self._end and len(tokens) < limit and not is_looping

    def _hypothesis(self, opening: torch.Tensor, tokens: List[int], scores: List[float]) -> Hypothesis:
        text = self._tokenizer.decode([token for token in tokens if token != self._end]).strip()
        hypothesis = Hypothesis(
            text=text,
            confidence=math.exp(sum(scores) / len(scores)),
            is_unfinished=tokens[-1] != self._end,
            no_speech=1.0 if _is_caption(text) else opening.softmax(-1)[self._no_speech].item(),
        )
        if not self._languages:  # It knows English alone.
            return hypothesis
        chances = dict(zip(self._languages, opening[list(self._languages.values())].softmax(-1).tolist()))
        likeliest = max(chances, key=chances.__getitem__)
        return hypothesis._replace(right_language=chances[self._language], likeliest_language=likeliest)


def _is_caption(text: str) -> bool:
    # Not `isupper`, which a script without capitals passes if one Latin acronym is in it.
    letters = [character for character in text if character.isalpha()]
    is_in_capitals = len(letters) >= _SHORTEST_CAPTION and all(map(str.isupper, letters))
    return is_in_capitals or bool(_CAPTION_MARKS.search(text))


class CtcTeacher(_Teacher):
    """wav2vec2, MMS, Omnilingual ASR or one of their kin, decoded greedily."""

    min_confidence = 0.8

    def __init__(self, files: TeacherFiles, precision: str, device: str) -> None:
        super().__init__(files, transformers.MODEL_FOR_CTC_MAPPING, precision, device)
        if not files.language:
            log.warning("%s does not say which language it knows, so --language cannot be checked.", files.name)
        self._features = load_extractor(files)
        vocabulary, blank = self._vocabulary_and_blank(files)
        self._labels = {index: _written_form(label) for label, index in vocabulary.items()}
        self._labels[blank] = ""

    def _vocabulary_and_blank(self, files: TeacherFiles) -> Tuple[Dict[str, int], int]:
        config = self._model.config
        if config.model_type == OMNILINGUAL:
            return Tokenizer.from_file(str(files.folder / "tokenizer.json")).get_vocab(), config.blank_token_id
        vocabulary = read_json(files.folder, "vocab.json")
        if not isinstance(vocabulary.get(files.language), dict):
            return vocabulary, config.pad_token_id
        # Each adapter has labels of its own, and the config names the blank of the one that was trained last.
        vocabulary = vocabulary[files.language]
        padding = (index for label, index in vocabulary.items() if label.lower() in ("<pad>", "[pad]"))
        return vocabulary, next(padding, config.pad_token_id)

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[np.ndarray]) -> List[Hypothesis]:
        # One at a time, since many of these models take no mask, and padding changes what they hear.
        return [self._transcribe_clip(clip) for clip in clips]

    def _transcribe_clip(self, clip: np.ndarray) -> Hypothesis:
        features = self._features(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = self._model(**features.to(device=self._device, dtype=self._type)).logits[0]
        scores, best = logits.float().log_softmax(-1).max(-1)
        indices, lengths = best.unique_consecutive(return_counts=True)
        labels = [self._labels.get(index, "") for index in indices.tolist()]
        peaks = [run.max().item() for label, run in zip(labels, scores.split(lengths.tolist())) if label]
        return Hypothesis(" ".join("".join(labels).split()), math.exp(sum(peaks) / len(peaks)) if peaks else 0.0)


def _written_form(label: str) -> str:
    if re.fullmatch(r"<unk>|\[unk\]", label, re.IGNORECASE):
        return "\N{REPLACEMENT CHARACTER}"
    return "" if re.fullmatch(r"<.+>|\[.+\]", label) else " " if label == "|" else label.replace("▁", " ")


def load_teacher(files: TeacherFiles, precision: str, threads: int, device: str = "auto") -> Labeller:
    torch.set_num_threads(threads or min(usable_cores(), torch.get_num_threads()))  # which obeys OMP_NUM_THREADS
    with blaming(files):
        return (WhisperTeacher if files.config["model_type"] == WHISPER else CtcTeacher)(files, precision, device)
