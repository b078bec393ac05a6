"""Programs that run outside the trainer, as an application would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path


def run(*command, site=None):
    """With none of the trainer on its path, in the folder `site` or an empty one."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as elsewhere:
        result = subprocess.run(list(map(str, command)), capture_output=True, env=environment, cwd=site or elsewhere)
    if result.returncode:
        raise RuntimeError(result.stderr.decode("utf-8", "replace")[-3000:])
    return result.stdout.decode("utf-8")


def from_stock_program(python, module, *arguments, site=None):
    source = Path(__file__).with_name("stock_program.py").read_text("utf-8")
    source = source.replace("from deepspeech import", f"from {module} import")
    return dict(json.loads(run(python, "-c", source, *arguments, site=site)))
