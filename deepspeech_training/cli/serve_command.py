"""`deepspeech-training serve`: a model behind Vosk's WebSocket protocol, with a page to try it."""

from typing import List

from deepspeech_training.cli.console import need_output
from deepspeech_training.cli.trainer_commands import command_flags
from deepspeech_training.flags import table, wiring
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.endpointing import EndpointSettings
from deepspeech_training.runtime.serving.command import open_server
from deepspeech_training.runtime.serving.settings import ServerSettings

_USAGE = """\
usage: deepspeech-training serve --model M [--port P] [--scorer_path FILE]
Transcribes live audio for Vosk's WebSocket clients, and serves a page on which to speak or drop a file."""
_SERVING = table.running_a_model(
    {kind.GROUP: list(kind.declared_flags().values()) for kind in (ServerSettings, EndpointSettings)},
    "one_shot_infer",
    without=("show_progressbar",),
)


def main(argv: List[str]) -> int:
    flags = command_flags(argv, _USAGE, _SERVING)
    if flags is None:
        return 0
    need_output(False)  # Its clients must not lose it because the log's reader has gone.
    model = wiring.model_source(flags)
    decoder = flags.make(DecoderSettings)
    server = open_server(flags.make(ServerSettings), flags.make(EndpointSettings))
    with server, open_recognizer(model, decoder) as recognizer:
        server.run(recognizer, model.path)
    return 0
