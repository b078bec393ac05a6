"""TF_CONFIG and flags to this process's place in a cluster."""

import logging
import os
from dataclasses import replace
from typing import Dict, Optional

from deepspeech_training.cli.flags.cluster import CLUSTER
from deepspeech_training.cli.flags.export import EXPORTING
from deepspeech_training.cli.flags.old import WITHOUT_EFFECT
from deepspeech_training.cli.flags.parser import Flags
from deepspeech_training.cli.flags.testing import TESTING, TUNING
from deepspeech_training.cli.flags.training import DEVICES, OUTPUT
from deepspeech_training.cluster.config import ClusterSettings, read_tf_config

log = logging.getLogger(__name__)

# What a machine may set for itself. The clips, the towers and the precision are compared once they are known.
_MAY_DIFFER = {
    *(flag.name for flag in (*CLUSTER, *DEVICES, *TESTING, *TUNING, *EXPORTING, *OUTPUT)),
    *WITHOUT_EFFECT,
    *("train_files", "dev_files", "metrics_files", "test_files", "limit_test", "reverse_test"),
    *("feature_cache", "loader_workers", "read_buffer", "alphabet_config_path", "source_alphabet"),
    *(
        "checkpoint_dir",
        "load_checkpoint_dir",
        "save_checkpoint_dir",
        "checkpoint_secs",
        "max_to_keep",
        "load_evaluate",
    ),
}


def _shared_flags(flags: Flags) -> Dict[str, str]:
    values = {name: getattr(flags, name) for name in flags.table if name not in _MAY_DIFFER}
    return {f"--{name}": str(list(value) if isinstance(value, tuple) else value) for name, value in values.items()}


def cluster_settings(flags: Flags) -> Optional[ClusterSettings]:
    cluster = read_tf_config(os.environ.get("TF_CONFIG", ""))
    if cluster is None:
        for flag in CLUSTER:
            if flag.name in flags.changed():
                log.warning("--%s has no effect unless TF_CONFIG lists two workers or more.", flag.name)
        return None
    return replace(
        cluster,
        timeout=flags.worker_timeout,
        start_timeout=flags.worker_start_timeout,
        listen_host=flags.worker_listen_host,
        flags=_shared_flags(flags),
    )
