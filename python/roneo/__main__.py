"""The `roneo` command, which is also `python -m roneo`."""

import signal
import sys
from pathlib import Path

from . import _native


def main() -> int:
    # Python's own handler would run only once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(sys.argv[1:], str(Path(__file__).with_name("stencils")))


if __name__ == "__main__":
    sys.exit(main())
