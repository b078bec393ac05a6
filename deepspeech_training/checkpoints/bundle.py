"""Reading TensorFlow's checkpoint files into NumPy."""

import os
import re
from typing import Dict, Tuple

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.folder import Folder
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint
from deepspeech_training.errors import UserError
from deepspeech_training.model.geometry import Arrays
from deepspeech_training.tf_compat import tf

_ONLY_FOR_TRAINING = re.compile(r"/(Adam|Adam_1|Unaveraged)$")


def read_bundle(folder: Folder, name: str, with_optimizer: bool = True) -> Tuple[Arrays, Dict[str, Tuple[int, ...]]]:
    """The variables, each verified against its checksum, and the shapes of all, read or not."""
    shown = folder.show(name)
    present = folder.names()
    shards = [file for file in present if file.startswith(f"{name}.data-")]
    if not shards or name + names.INDEX not in present:
        missing = name + (names.INDEX if shards else names.DATA)
        raise DamagedCheckpoint(f"The checkpoint {shown} is incomplete: {missing} is missing.")
    with folder.local_files([name + names.INDEX, *shards]) as local:
        try:
            reader = tf.train.NewCheckpointReader(os.path.join(local, name))
            shapes = {key: tuple(shape) for key, shape in reader.get_variable_to_shape_map().items()}
            if "layer_1/weights" not in shapes:
                examples = ", ".join(sorted(shapes)[:3])
                raise UserError(
                    f"{shown} is a TensorFlow checkpoint, but not one of DeepSpeech 0.5 or later: "
                    f"it has no layer_1/weights. Its variables begin: {examples}."
                )
            wanted = [key for key in shapes if with_optimizer or not _ONLY_FOR_TRAINING.search(key)]
            return {key: reader.get_tensor(key) for key in wanted}, shapes
        except (tf.errors.OpError, RuntimeError, ValueError, IndexError) as error:  # TensorFlow 2 raises all four
            reason = str(error).splitlines()[0]
            raise DamagedCheckpoint(
                f"The checkpoint {shown} is torn or corrupt, as after a copy or download that was cut short ({reason})."
            ) from error
