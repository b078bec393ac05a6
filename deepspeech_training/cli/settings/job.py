"""Flags to the whole job."""

from deepspeech_training.cli.flags.parser import Flags
from deepspeech_training.cli.settings.cluster import cluster_settings
from deepspeech_training.cli.settings.data import check_settings
from deepspeech_training.cli.settings.export import export_settings
from deepspeech_training.cli.settings.model import checkpoint_to_use, compute_settings, model_request
from deepspeech_training.cli.settings.testing import evaluation_settings, one_shot_settings
from deepspeech_training.cli.settings.training import train_settings
from deepspeech_training.training.job import Job


def job_from_flags(flags: Flags) -> Job:
    check = check_settings(flags)
    cluster = cluster_settings(flags) if flags.train_files else None
    return Job(
        train=train_settings(flags, check) if flags.train_files else None,
        test=evaluation_settings(flags, check) if flags.test_files else None,
        export=export_settings(flags) if flags.export_dir else None,
        checkpoint="" if flags.train_files else checkpoint_to_use(flags),
        load_evaluate=flags.load_evaluate,
        model=model_request(flags),
        compute=compute_settings(flags),
        one_shot=one_shot_settings(flags) if flags.one_shot_infer else None,
        cluster=cluster,
    )
