"""The one seam to an MDSplus client: a connection that survives time-outs and failed opens."""

import contextlib
import getpass
import re
import time
from collections import defaultdict
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from nextshot.data_pipeline.errors import InputError, NextshotError

ATTEMPTS = 3
FIRST_PAUSE = 0.2
DEFAULT_PORT = 8000


class ServerError(NextshotError):
    """The server can't be reached, so no further shot can be read."""


class NoDataError(Exception):
    """The server answered with an error, such as that it has no such node."""


class NoReplyError(Exception):
    """The server is there, but did not answer this request in any attempt."""


class Link:
    """One connection, for one thread, made when it is first needed. Close it when done.

    Attributes:
        native: Whether to use the MDSplus package over mdsthin.
        closed_trees: For each shot, the trees that the server couldn't open, and why.
    """

    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or DEFAULT_PORT
        except ValueError:
            parts = urlsplit("")
        if (
            parts.scheme != "mdsplus"
            or not re.fullmatch(r"\w[\w.-]*", parts.hostname or "")
            or parts.password is not None
            or parts.path.strip("/")
            or parts.query not in ("", "client=MDSplus")
        ):
            raise InputError("Can't read that URL. Write mdsplus://[USER@]HOST[:PORT].")
        self.user, self.host = parts.username, f"{parts.hostname}:{port}"
        self.native, self.timeout = bool(parts.query), timeout
        self.closed_trees: dict[int, dict[str, str]] = defaultdict(dict)
        self._connection: Any = None
        self._open: tuple[str, int] | None = None

    def get(self, expression: str, tree: str | None = None, shot: int = 0) -> np.ndarray:
        """An expression's value, in that shot's `tree` if one is named.

        Raises:
            NoDataError, NoReplyError, ServerError
        """
        if tree in self.closed_trees[shot]:
            raise NoDataError(self.closed_trees[shot][tree])
        for attempt in range(ATTEMPTS):
            time.sleep(FIRST_PAUSE * attempt**2)
            connected, began = False, time.monotonic()
            try:
                self._connection = self._connection or self._connect()
                connected = True
                return self._ask(expression, tree, shot)
            except (InputError, NoDataError):
                raise
            except Exception as error:  # the two clients share no base class
                failure = str(error) or type(error).__name__
                if failure == "Failed to login":
                    raise self._unreachable("refuses the login") from error
                # The MDSplus package also has this status for a time-out and a broken connection.
                unsure = self.native and failure.startswith("%MDSPLUS-E-ERROR")
                if connected and re.match(r"%\w+-|Unknown status", failure) and not unsure:
                    raise NoDataError(failure) from error
                silent = isinstance(error, OSError) or time.monotonic() - began > 0.9 * self.timeout
                # A late reply would be taken for the next request's, so the connection must go.
                self.close()
        if connected:
            raise (NoReplyError if silent else NoDataError)(failure)
        raise self._unreachable(f"doesn't answer ({failure})")

    def require_alive(self) -> None:
        """Raise ServerError unless the server answers the simplest request."""
        try:
            with contextlib.suppress(NoDataError):
                self.get("1")
        except NoReplyError as error:
            raise self._unreachable(f"doesn't answer ({error})") from error

    def close(self) -> None:
        connection, self._connection, self._open = self._connection, None, None
        if connection is not None:
            with contextlib.suppress(Exception):
                connection.disconnect()

    def _connect(self) -> Any:
        server = f"{self.user}@{self.host}" if self.user else self.host
        if not self.native:
            import mdsthin

            return mdsthin.Connection(server, timeout=self.timeout)
        try:
            import MDSplus
        except ImportError as error:
            raise InputError("MDSplus is not installed. Leave out ?client=MDSplus.") from error
        return MDSplus.Connection(server)

    def _ask(self, expression: str, tree: str | None, shot: int) -> np.ndarray:
        from mdsthin.exceptions import getException

        options = {"timeout": int(1000 * self.timeout)} if self.native else {}
        if tree is not None and self._open != (tree, shot):
            # After a failed open the server still reads from the tree before, so forget it first.
            self._open = None
            # The MDSplus package's own openTree takes no time-out.
            status = int(self._connection.get("TreeOpen($,$)", tree, shot, **options).data())
            if status % 2 == 0:
                why = getException(status)
                self.closed_trees[shot][tree] = str(why() if callable(why) else why)
                raise NoDataError(self.closed_trees[shot][tree])
            self._open = (tree, shot)
        reply = self._connection.get(expression, **options)
        value = None if reply is None else reply.data()
        return np.asarray("" if value is None else value)

    def _unreachable(self, trouble: str) -> ServerError:
        return ServerError(
            f"The MDSplus server {self.host} {trouble}. Check the address, the network, and that "
            f"it admits the login {self.user or getpass.getuser()}; mdsplus://USER@HOST gives "
            "another. Then try again: shots already stored are kept."
        )
