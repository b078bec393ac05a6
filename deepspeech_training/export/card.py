"""The model card: a Markdown file with DeepSpeech's front matter."""

import re
from dataclasses import dataclass
from typing import Sequence

from deepspeech_training.runtime.base.settings import EXPORT, Settings, setting


@dataclass(frozen=True)
class ModelCard(Settings):
    """What is said about an exported model. An empty field is left as a prompt in the card."""

    GROUP = "Export"
    NEEDS = EXPORT

    author_id: str = setting("author", "model card: author", flag="export_author_id", is_prose=True)
    model_name: str = setting(
        "model", "model card: name, which is also a package's", flag="export_model_name", is_prose=True
    )
    model_version: str = setting("0.0.1", "model card: version, also a package's", flag="export_model_version")
    contact_info: str = setting("", "model card: how to reach the author", flag="export_contact_info", is_prose=True)
    license: str = setting("", "model card: SPDX identifier of the licence", flag="export_license", is_prose=True)
    language: str = setting("", "model card and metadata: BCP 47 language tag", flag="export_language", is_prose=True)
    min_ds_version: str = setting("", "model card: oldest release that runs it", flag="export_min_ds_version")
    max_ds_version: str = setting("", "model card: newest release that runs it", flag="export_max_ds_version")
    description: str = setting("", "model card: its text, in Markdown", flag="export_description", is_prose=True)


_RUNTIMES = {"pb": "tensorflow", "pbmm": "tensorflow", "tflite": "tflite", "onnx": "onnx", "package": "onnx"}


def card_name(card: ModelCard) -> str:
    return re.sub(r"[/\\\0]", "-", f"{card.author_id}_{card.model_name}_{card.model_version}.md")


def card_text(card: ModelCard, formats: Sequence[str]) -> str:
    front_matter = {
        "author": card.author_id,
        "model_name": card.model_name,
        "model_version": card.model_version,
        "contact_info": card.contact_info or "<how to reach the author>",
        "license": card.license or "<SPDX identifier of the model's licence>",
        "language": card.language or "<BCP 47 tag of the model's language>",
        "runtime": ", ".join(dict.fromkeys(_RUNTIMES[kind.partition("_")[0]] for kind in formats)),
        "min_ds_version": card.min_ds_version or "<oldest DeepSpeech release that runs this model>",
        "max_ds_version": card.max_ds_version or "<newest DeepSpeech release that runs this model>",
        "acoustic_model_url": "<where this model is published>",
        "scorer_url": "<where its scorer is published, if it has one>",
    }
    lines = [f"{key}: {' '.join(value.split())}" for key, value in front_matter.items()]
    description = card.description or "<what the model was trained on, and how well it does>"
    return "\n".join(["---", *lines, "---", description, ""])
