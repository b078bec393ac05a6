"""Drafts as ELAN files: a new one, or a copy of a person's with its empty annotations filled."""

import datetime
import itertools
import mimetypes
import os
import posixpath
import re
from collections import Counter
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from defusedxml import minidom

from deepspeech_training.corpus.drafts import MARKS_NAME
from deepspeech_training.importers.elan import ElanFile
from deepspeech_training.runtime.audio.reading import VIDEO_EXTENSIONS
from deepspeech_training.runtime.base.files import is_file, is_remote
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import TIER_NAME, Draft, relative_path
from deepspeech_training.transcription.segmented import SegmentedFile, Slot

_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
_TYPE = "default-lt"


def _relative_link(path: str, elan_file: str) -> str:
    link = relative_path(path, elan_file)
    return link if link.startswith("../") or os.path.isabs(link) else f"./{link}"


def _media_link(draft: Draft) -> Dict[str, str]:
    kind = "audio/x-wav" if draft.audio.lower().endswith(".wav") else mimetypes.guess_type(draft.audio)[0] or "unknown"
    if is_remote(draft.audio):
        return {"MEDIA_URL": draft.audio, "MIME_TYPE": kind}
    # ELAN writes its addresses unescaped.
    address = "file:///" + Path(os.path.abspath(draft.audio)).as_posix().lstrip("/")
    return {"MEDIA_URL": address, "MIME_TYPE": kind, "RELATIVE_MEDIA_URL": _relative_link(draft.audio, draft.path)}


def eaf_text(segments: Iterable[Segment], draft: Draft) -> Iterator[str]:
    """One tier, in version 3.0 of the format."""
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", AUTHOR="", DATE=now, FORMAT="3.0", VERSION="3.0")
    root.set(_SCHEMA, "http://www.mpi.nl/tools/elan/EAFv3.0.xsd")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "MEDIA_DESCRIPTOR", _media_link(draft))
    times = SubElement(root, "TIME_ORDER")
    tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=_TYPE, TIER_ID=TIER_NAME)
    SubElement(root, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true")
    marks = []
    for number, segment in enumerate(segments, 1):
        annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{number}")
        for side, time in enumerate((segment.start, segment.end), 1):
            slot = f"ts{len(times) + 1}"
            SubElement(times, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(time * 1000)))
            annotation.set(f"TIME_SLOT_REF{side}", slot)
        SubElement(annotation, "ANNOTATION_VALUE").text = segment.text
        marks.append(draft.mark(segment))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(marks))
    SubElement(header, "PROPERTY", NAME=MARKS_NAME).text = " ".join(marks)
    # A file's name may hold what XML cannot. ELAN then asks where the recording is.
    text = re.sub("[\x00-\x1f\ud800-\udfff]", "\ufffd", tostring(root, "unicode"))
    yield minidom.parseString(text).toprettyxml("    ", encoding="UTF-8").decode("utf-8")


def linked_recordings(content: bytes, path: str) -> List[str]:
    """No link is followed to another machine. A stale one still gives a name to look for beside the file."""
    folder = os.path.dirname(path)
    found: List[str] = []
    for link in ElanFile(content, path).links:
        local = [re.sub(r"^file:(//(?=/))?(/(?=[A-Za-z]:))?", "", address) for address in link.paths]
        places = [address for address in local if not is_remote(address) and not address.startswith("//")]
        paths = (os.path.normpath(os.path.join(folder, place)) for place in [*places, *map(posixpath.basename, local)])
        found += itertools.islice(filter(is_file, paths), 1)
    return [each for each in found if not each.lower().endswith(VIDEO_EXTENSIONS)] or found


class SegmentedElanFile(SegmentedFile):
    """The copy is made from a DOM, which keeps comments and whatever else we do not know."""

    pauses_are_slots = False

    def __init__(self, content: bytes, path: str, recordings: Sequence[str]) -> None:
        self.path, self.recording, self._content = path, recordings[0], content.lstrip()
        file, first = ElanFile(content, path), Path(recordings[0])
        self.offsets = {each: file.origin(each) - file.origin(first) for each in map(Path, recordings)}
        self.tiers, spans = file.tiers(first), file.spans(first)
        document = minidom.parseString(self._content)
        tiers = {element: at for at, element in enumerate(document.getElementsByTagName("TIER"))}
        slots = []
        for place, value in enumerate(document.getElementsByTagName("ANNOTATION_VALUE")):
            annotation = value.parentNode
            span = spans.get(annotation.getAttribute("ANNOTATION_ID"))
            if span:
                text = "".join(getattr(node, "data", "") for node in value.childNodes).strip()
                slots.append(Slot(tiers[annotation.parentNode.parentNode], place, *span, text))
        # The parts of a subdivision that have no times of their own cannot be told apart.
        sharing = Counter((slot.tier, slot.start, slot.end) for slot in slots)
        self.slots = [slot for slot in slots if sharing[slot.tier, slot.start, slot.end] == 1]

    def filled(self, texts: Mapping[Slot, str], marks: Mapping[Slot, str], destination: str) -> bytes:
        document = minidom.parseString(self._content)
        values = document.getElementsByTagName("ANNOTATION_VALUE")
        for slot, text in texts.items():
            values[slot.place].childNodes[:] = []
            values[slot.place].appendChild(document.createTextNode(text))
        _marks_property(document).appendChild(document.createTextNode(" " + " ".join(marks.values())))
        if os.path.dirname(os.path.abspath(destination)) != os.path.dirname(os.path.abspath(self.path)):
            self._move_links(document, destination)
        return bytes(document.toxml("UTF-8"))

    def _move_links(self, document: Any, destination: str) -> None:
        for tag, name in ("MEDIA_DESCRIPTOR", "RELATIVE_MEDIA_URL"), ("LINKED_FILE_DESCRIPTOR", "RELATIVE_LINK_URL"):
            for element in document.getElementsByTagName(tag):
                if element.getAttribute(name).startswith("."):
                    linked = os.path.join(os.path.dirname(self.path), element.getAttribute(name))
                    element.setAttribute(name, _relative_link(linked, destination))


def _marks_property(document: Any) -> Any:
    """That of an earlier draft, or a new one."""
    for element in document.getElementsByTagName("PROPERTY"):
        if element.getAttribute("NAME") == MARKS_NAME:
            return element
    root, headers = document.documentElement, document.getElementsByTagName("HEADER")
    header = headers[0] if headers else root.insertBefore(document.createElement("HEADER"), root.firstChild)
    element = header.appendChild(document.createElement("PROPERTY"))
    element.setAttribute("NAME", MARKS_NAME)
    return element
