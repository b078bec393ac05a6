"""The signals that ask a command to stop: Ctrl-C, SIGTERM from a scheduler, and SIGHUP from a closed terminal."""

import signal
import threading
from typing import List


def stop_signals() -> List[signal.Signals]:
    """Those that this thread may take over. SIGHUP is left out where it is ignored, as under nohup."""
    if threading.current_thread() is not threading.main_thread():
        return []
    if not hasattr(signal, "SIGHUP") or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
