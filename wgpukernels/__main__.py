"""`python -m wgpukernels info | demo | selftest | tune`."""

import argparse
import sys

from . import DeviceError
from .diagnostics.demo import demo
from .diagnostics.info import info
from .diagnostics.selftest import selftest
from .diagnostics.tune import tune


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m wgpukernels", epilog="Set WGPUKERNELS_DEVICE to an index or a name to choose a GPU."
    )
    commands = parser.add_subparsers(required=True, dest="command")
    for command in (info, demo, selftest, tune):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(run=command)
    try:
        return int(parser.parse_args().run())
    except (DeviceError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
