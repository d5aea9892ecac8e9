"""Lets a long command leave as tidily when a service manager stops it as it does on Ctrl-C."""

import signal


class Terminated(KeyboardInterrupt):
    """SIGTERM came."""


def treat_sigterm_as_ctrl_c() -> None:
    def stop(*_: object) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, stop)
