"""ELAN's annotation files (.eaf). They may come from anyone: no entity is expanded, and no link is opened here."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import comparable
from deepspeech_training.importers.tiers import MAX_TIERS, Annotation, Tier

MAX_DEPTH = 32  # of annotations that refer to annotations

_UNTRANSCRIBED = ("", "%ignore%")  # SayMore marks so a segment that is not speech.
_NOBODY = ("unknown", "unspecified", "***")  # The last is the participant of a text from FieldWorks that names none.


class MediaLink(NamedTuple):
    """A recording as an ELAN file names it."""

    paths: List[str]  # with forward slashes; the relative one first
    origin: float  # the second of the recording at which the annotations' time starts


class _Place(NamedTuple):
    """Where an annotation stands: in a stretch between two known times, at a position among those that share it."""

    milliseconds: Tuple[int, int]
    order: Tuple[int, ...]


class ElanFile:
    """A parsed .eaf. Making one raises UserError if it is not one."""

    def __init__(self, content: bytes, path: str) -> None:
        self._path, self._root = path, _parse(content, path)
        header = self._root.find("HEADER")
        units = "milliseconds" if header is None else header.get("TIME_UNITS", "milliseconds")
        if units != "milliseconds":
            raise UserError(f"{path} counts time in {units}. Only milliseconds are read.")
        self.links = [self._link(each) for each in self._root.iterfind("HEADER/MEDIA_DESCRIPTOR")]

    def tiers(self, recording: Path) -> List[Tier]:
        """With the times of `recording`. Annotations that have no times of their own are joined, up to some that do."""
        elements = self._root.findall("TIER")
        if len(elements) > MAX_TIERS:
            raise UserError(f"{self._path} has {len(elements)} tiers, over the limit of {MAX_TIERS}.")
        origin, places = self.origin(recording), self._places(elements)
        by_name = {element.get("TIER_ID"): element for element in elements}
        return [_tier(element, _participant(element, by_name), places, origin) for element in elements]

    def spans(self, recording: Path) -> Dict[str, Tuple[float, float]]:
        """The seconds of `recording` for each annotation's identifier, whether or not it has text."""
        origin, places = self.origin(recording), self._places(self._root.findall("TIER"))
        return {name: (origin + start / 1000, origin + end / 1000) for name, ((start, end), _) in places.items()}

    def _link(self, descriptor: Element) -> MediaLink:
        addresses = filter(None, (descriptor.get("RELATIVE_MEDIA_URL"), descriptor.get("MEDIA_URL")))
        # ELAN escapes some addresses and not others.
        paths = [form.replace("\\", "/") for address in addresses for form in (address, unquote(address))]
        return MediaLink(list(dict.fromkeys(paths)), self._milliseconds(descriptor.get("TIME_ORIGIN") or "0") / 1000)

    def _milliseconds(self, value: str) -> int:
        try:
            return round(float(value))
        except (ValueError, OverflowError):
            raise UserError(f"{self._path} has the time {value[:30]!r}, which is not a number.") from None

    def origin(self, recording: Path) -> float:
        """In seconds, by the link that names the recording; failing that, one to a file of its stem, or any."""
        name = comparable(recording.name)
        names = [(comparable(posixpath.basename(path)), link.origin) for link in self.links for path in link.paths]
        origins = (
            {origin for other, origin in names if other == name}
            or {origin for other, origin in names if posixpath.splitext(other)[0] == posixpath.splitext(name)[0]}
            or {origin for _, origin in names}
        )
        if len(origins) > 1:
            raise UserError(
                f"{self._path} links recordings with different offsets, and not {recording.name}. Link that in ELAN."
            )
        return origins.pop() if origins else 0.0

    def _places(self, tiers: List[Element]) -> Dict[str, _Place]:
        """By the annotations' identifiers. One that leads to no time is left out."""
        slots = self._root.iterfind("TIME_ORDER/TIME_SLOT")
        values = {slot.get("TIME_SLOT_ID", ""): slot.get("TIME_VALUE") for slot in slots}
        times = {slot: self._milliseconds(value) for slot, value in values.items() if value}
        places: Dict[str, _Place] = {}
        children: Dict[str, List[Tuple[str, int]]] = defaultdict(list)
        for tier in tiers:
            places.update(_aligned(tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION"), times))
            for position, each in enumerate(_in_order(tier.findall("ANNOTATION/REF_ANNOTATION"))):
                children[each.get("ANNOTATION_REF", "")].append((_identifier(each), position))
        generation = places
        for _ in range(MAX_DEPTH):
            generation = {
                child: _Place(place.milliseconds, (*place.order, position))
                for parent, place in generation.items()
                for child, position in children.pop(parent, ())
            }
            places.update(generation)
        return places


def _parse(content: bytes, path: str) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root: Element = ElementTree.fromstring(content.lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise UserError(f"{path} has a DOCTYPE, which may declare entities. ELAN writes none; remove it.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not well-formed XML ({error}). See whether ELAN opens it.") from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise UserError(f"{path} is XML, but not an ELAN file: it has no ANNOTATION_DOCUMENT.")
    return root


def _identifier(annotation: Element) -> str:
    return annotation.get("ANNOTATION_ID", "")


def _aligned(annotations: List[Element], times: Dict[str, int]) -> Iterator[Tuple[str, _Place]]:
    """Parts of a subdivision may meet at slots with no time. They share the stretch from one time to the next."""
    following = {each.get("TIME_SLOT_REF1"): each for each in annotations if each.get("TIME_SLOT_REF1") not in times}
    for first in annotations:
        start = first.get("TIME_SLOT_REF1", "")
        if start not in times:
            continue
        run, end = [first], first.get("TIME_SLOT_REF2", "")
        while end in following:
            run.append(following.pop(end))
            end = run[-1].get("TIME_SLOT_REF2", "")
        if end in times:
            for position, each in enumerate(run):
                yield _identifier(each), _Place((times[start], times[end]), (position,))


def _in_order(annotations: List[Element]) -> Iterator[Element]:
    """Each after the one that it names as previous, whatever their order in the file."""
    known = set(map(_identifier, annotations))
    following: Dict[Optional[str], List[Element]] = defaultdict(list)
    for each in reversed(annotations):
        previous = each.get("PREVIOUS_ANNOTATION")
        following[previous if previous in known else None].append(each)
    waiting = following.pop(None, [])
    while waiting:
        each = waiting.pop()
        yield each
        waiting += following.pop(_identifier(each), [])


def _participant(tier: Element, tiers: Dict[Optional[str], Element]) -> str:
    """Its own, or that of the nearest tier above it."""
    for _ in range(MAX_DEPTH):
        name = tier.get("PARTICIPANT", "").strip()
        if name and name.lower() not in _NOBODY:
            return name
        tier = tiers.get(tier.get("PARENT_REF", ""), tier)
    return ""


def _tier(element: Element, participant: str, places: Dict[str, _Place], origin: float) -> Tier:
    parts: Dict[Tuple[int, int], List[Tuple[Tuple[int, ...], str]]] = defaultdict(list)
    untimed, empty = 0, set()
    for annotation in element.iterfind("ANNOTATION/*"):
        text, place = annotation.findtext("ANNOTATION_VALUE", "").strip(), places.get(_identifier(annotation))
        if place and not text:
            empty.add(place.milliseconds)
        if text in _UNTRANSCRIBED:
            continue
        if place:
            parts[place.milliseconds].append((place.order, text))
        else:
            untimed += 1
    annotations = [
        Annotation(origin + start / 1000, origin + end / 1000, " ".join(text for _, text in sorted(texts)))
        for (start, end), texts in sorted(parts.items())
    ]
    untranscribed = [Annotation(origin + start / 1000, origin + end / 1000, "") for start, end in sorted(empty)]
    name, kind, parent = (element.get(key, "") for key in ("TIER_ID", "LINGUISTIC_TYPE_REF", "PARENT_REF"))
    return Tier(name, annotations, participant, kind, parent, untimed, untranscribed)
