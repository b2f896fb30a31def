"""The `bitshelf` command."""

import signal
import sys

from ._native import command


def main() -> None:
    # The command sees to Ctrl-C itself. Python's handler would only note it for later.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(command(["bitshelf", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
