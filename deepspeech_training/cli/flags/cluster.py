"""The flags of training on many machines."""

from deepspeech_training.cli.flags.flag import POSITIVE, TRAIN, Flag

CLUSTER = [
    Flag("worker_timeout", 60.0, "seconds of silence after which a worker counts as dead", TRAIN, POSITIVE),
    Flag("worker_start_timeout", 600.0, "seconds to wait for all the workers to start", TRAIN, POSITIVE),
    Flag("worker_listen_host", "", "this machine's address, if its name in TF_CONFIG leads elsewhere first", TRAIN),
]
