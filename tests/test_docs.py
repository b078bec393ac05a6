"""The docs' examples run, and their links lead somewhere."""

import importlib
import re
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from deepspeech_training import api, network
from tests.trainer import ROOT


def test_the_examples_of_the_api_page(tones, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "train", partial(api.train, epochs=2))
    for name, source in ("train", "train"), ("dev", "dev"), ("test", "dev"):
        Path(f"{name}.csv").write_text(
            (tones / f"{source}.csv").read_text().replace(f"\n{source}", f"\n{tones}/{source}")
        )
    soundfile.write("talk.mp3", *soundfile.read(tones / "train0.wav"))
    names = {"microphone": np.zeros((3, 4800), np.int16)}
    try:
        for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.DOTALL):
            exec(example, names)
    finally:
        network.NETWORKS.pop("two_lstms", None)
    assert names["result"].state.epoch == 2 and Path("other/output_graph.pb").exists()


def test_the_lower_levels_of_the_api_page_are_where_it_says():
    table = (ROOT / "docs/api.md").read_text("utf-8").partition("## Lower levels")[2]
    names = re.findall(r"`([\w.]+)\.(\w+)`", table)
    assert len(names) > 10
    for module, name in names:
        assert hasattr(importlib.import_module(f"deepspeech_training.{module}"), name)


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if target.is_file() else []
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (heading and heading not in anchors):
                broken.append(f"{page.name}: {path}#{heading}")
    assert broken == []
