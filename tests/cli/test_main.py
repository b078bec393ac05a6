"""How commands end when their output fails or a signal comes. Each runs in a process of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.trainer import ROOT, saved, train_flags

pytestmark = pytest.mark.slow


COMMAND = [sys.executable, "-m", "deepspeech_training"]


@pytest.fixture(autouse=True)
def buffered_output(monkeypatch):
    """As users have it: what a failed write leaves in the buffer fails again at exit."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def run(arguments, redirection="", stdout=subprocess.PIPE):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *map(str, arguments)]
    return subprocess.run(shell, cwd=ROOT, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=300)


def run_python(program, *arguments):
    return run([sys.executable, "-c", textwrap.dedent(program), *arguments])


@pytest.mark.parametrize(
    "redirection, told",
    [
        ("2>&1", ""),
        (">/dev/full", "W Cannot write to standard output: No space left on device. The run goes on.\n"),
        ("<&- >&- 2>&-", ""),
    ],
)
def test_training_test_and_export_outlive_their_log(tones, tmp_path, unread_pipe, redirection, told):
    after = ["--test_files", tones / "dev.csv", "--beam_width", 1, "--test_output_file", tmp_path / "results.json"]
    flags = train_flags(tones, tmp_path / "run", "--show_progressbar", "--epochs", 2, *after)
    result = run([*COMMAND, "train", *flags, "--export_dir", tmp_path], redirection, unread_pipe)
    assert (result.returncode, "".join(result.stderr.splitlines(True)[:1])) == (0, told)  # Warnings go there too.
    assert saved(tmp_path / "run").state.epoch == 2
    assert (tmp_path / "results.json").exists() and (tmp_path / "output_graph.pb").exists()


def test_an_error_that_the_log_cannot_take_goes_to_standard_error(unread_pipe):
    result = run([*COMMAND, "train", "--epohcs", 1], stdout=unread_pipe)
    assert result.returncode == 1 and result.stderr.startswith("E ") and "epohcs" in result.stderr


@pytest.mark.parametrize("script", [[*COMMAND, "check"], [sys.executable, "stats.py", "-csv"]])
def test_other_commands_end_quietly_without_a_reader_and_name_a_full_disk(tones, unread_pipe, script):
    result = run([*script, tones / "dev.csv"], stdout=unread_pipe)
    assert (result.returncode, result.stderr) == (1, "")
    result = run([*script, tones / "dev.csv"], ">/dev/full")
    assert (result.returncode, result.stderr) == (1, "E standard output: No space left on device\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("target", ["out.csv", "out.sdb"])
def test_a_signal_leaves_no_partial_file(tones, tmp_path, number, target):
    program = """
        import os, signal, sys
        from deepspeech_training.cli.main import main
        from deepspeech_training.corpus import sdb

        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        encode, calls = sdb.encode_audio, []
        def encode_and_signal(*arguments):
            calls.append(1)
            if len(calls) == 6:
                os.kill(os.getpid(), int(sys.argv[1]))
            return encode(*arguments)
        sdb.encode_audio = encode_and_signal
        sys.exit(main(["convert", "--workers", "1", *sys.argv[2:]]))
    """
    result = run_python(program, int(number), tones / "train.csv", tmp_path / target)
    assert (result.returncode, result.stdout, result.stderr) == (128 + number, f"W Stopped by {number.name}.\n", "")
    assert not os.listdir(tmp_path)


def test_a_signal_leaves_no_partial_file_of_a_thread_that_nobody_waits_for(tmp_path):
    program = """
        import os, signal, sys, threading, time
        from deepspeech_training.cli.old_data_tools import run
        from deepspeech_training.io.storage import replacing

        def write():
            with replacing(sys.argv[1]):
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(100)
        def tool(argv):
            try:
                [].pop()
            except IndexError:  # where multiprocessing's pools wait for a result
                threading.Thread(target=write, daemon=True).start()
                for _ in range(500):  # A signal that comes just as a sleep begins is not seen until it ends.
                    time.sleep(0.1)
                print("slept on")
        sys.exit(run(tool, []))
    """
    result = run_python(program, tmp_path / "clip.wav")
    assert (result.returncode, result.stdout) == (143, "W Stopped by SIGTERM.\n")
    assert not os.listdir(tmp_path)


def test_a_signal_is_not_lost_in_a_destructor_and_a_second_does_not_cut_the_clean_up_short():
    program = """
        import os, signal, sys, time
        from deepspeech_training.cli.main import run_command

        class Unlucky:
            def __del__(self):
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(100)
        def command():
            try:
                Unlucky()
                time.sleep(100)
                print("slept on")
            finally:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0.01)
                print("cleaned up")
        sys.exit(run_command(command))
    """
    result = run_python(program)
    assert (result.returncode, result.stdout) == (143, "cleaned up\nW Stopped by SIGTERM.\n")


def test_a_run_that_only_prints_fails_if_it_cannot(tones, tmp_path):
    result = run([*COMMAND, "train", "--checkpoint_dir", tmp_path, "--test_files", tones / "dev.csv"], ">/dev/full")
    assert (result.returncode, result.stderr) == (1, "E standard output: No space left on device\n")


@pytest.mark.parametrize("kind", ["librispeech", "voxforge", "ldc93s1"])
def test_the_help_of_an_importer_that_downloads_names_its_mirror(kind):
    result = run([*COMMAND, "import", kind, "--help"])
    assert result.returncode == 0 and "http" in result.stdout
