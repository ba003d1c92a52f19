"""Calls a function in a subprocess that exits when its parent does.

multiprocessing re-imports the caller's script, and neither it nor loky stops a busy worker whose parent was killed.
"""

import logging
import os
import pickle
import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kg2019.errors import UserError

log = logging.getLogger(__name__)
_LOG_FORMAT, _LOG_PATTERN, _ERROR_PREFIX = "log %(levelno)d: %(message)s", r"log (\d+): (.*)", "user error: "


def start_process(
    entry_point: Callable[[], None], environment: dict[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Call the module-level function `entry_point` in a new interpreter with a piped stdin. `options` go to Popen."""
    # The package may be a checkout that is only on this process's sys.path.
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUTF8": "1"}
    code = f"from {entry_point.__module__} import {entry_point.__name__} as main; main()"
    return subprocess.Popen([sys.executable, "-P", "-c", code], stdin=subprocess.PIPE, env=environment, **options)


def call_in_process(name: str, call: Callable[[], object], cores: int, stop: threading.Event) -> None:
    """Run `call` on `cores` cores, and forward its log records with the prefix `name`. Setting `stop` kills it."""
    last_lines = deque([""], maxlen=5)
    with start_process(run_worker, {"PYTHON_CPU_COUNT": str(cores)}, stderr=subprocess.PIPE, bufsize=0) as child:

        def kill_on_stop() -> None:
            while child.poll() is None:
                if stop.wait(0.2):
                    child.kill()

        threading.Thread(target=kill_on_stop, daemon=True).start()
        assert child.stdin and child.stderr
        with suppress(BrokenPipeError), open(child.stdin.fileno(), "wb", closefd=False) as pipe:
            pickle.dump(call, pipe)
        for raw in child.stderr:
            if record := re.match(_LOG_PATTERN, line := raw.decode(errors="replace").rstrip()):
                log.log(int(record[1]), "%s: %s", name, record[2])
            else:
                last_lines.append(line)
        status = child.wait()
    if status:
        reason = " ".join(last_lines).rpartition(_ERROR_PREFIX)[2].strip() or "Its process was killed (out of memory?)."
        raise UserError(f"{name}: {reason} Finished training jobs are kept. Run the same command again to resume.")


def run_worker() -> None:
    call = pickle.load(sys.stdin.buffer)

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the pipe closes
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(_LOG_FORMAT))
    package_log = logging.getLogger("kg2019")
    package_log.handlers, package_log.propagate = [handler], False
    package_log.setLevel(logging.INFO)
    try:
        call()
    except (UserError, OSError) as error:
        sys.exit(f"{_ERROR_PREFIX}{error}")
