"""The one seam to an MDSplus client: a connection that survives time-outs and failed opens."""

import contextlib
import re
import time
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np

from nextshot.data_pipeline.errors import InputError, NextshotError

ATTEMPTS = 3
FIRST_PAUSE = 0.2
DEFAULT_PORT = 8000


class ServerError(NextshotError):
    """The server can't be reached, so no further shot can be read."""


class NoDataError(Exception):
    """The server answered that it has no such tree, node or data."""


class NoReplyError(Exception):
    """The server is there, but did not answer this request in any attempt."""


@dataclass(frozen=True)
class Address:
    """A server, as `[user@]host:port`, and whether to use the MDSplus package over mdsthin."""

    server: str
    native: bool = False

    @classmethod
    def parse(cls, url: str) -> Self:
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
        user = f"{parts.username}@" if parts.username else ""
        return cls(f"{user}{parts.hostname}:{port}", native=bool(parts.query))


class Link:
    """One connection, for one thread. Close it when done."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.address, self.timeout = address, timeout
        self._connection: Any = None
        self._open: tuple[str, int] | None = None

    def get(self, expression: str, tree: str | None = None, shot: int = 0) -> np.ndarray:
        """An expression's value, in that shot's `tree` if one is named.

        Raises:
            NoDataError, NoReplyError, ServerError
        """
        for attempt in range(ATTEMPTS):
            time.sleep(FIRST_PAUSE * attempt**2)
            connected = False
            try:
                self._connection = self._connection or self._connect()
                connected = True
                return self._ask(expression, tree, shot)
            except InputError:
                raise
            except Exception as error:  # the two clients share no base class
                if connected and re.match(r"%(TREE|TDI)-|Unknown status", str(error)):
                    raise NoDataError(str(error)) from error
                # A late reply would be taken for the next request's, so the connection must go.
                self.close()
                failure = str(error) or type(error).__name__
        if connected:
            raise NoReplyError(failure)
        raise self._unreachable(failure)

    def require_alive(self) -> None:
        """Raise ServerError unless the server answers the simplest request."""
        try:
            with contextlib.suppress(NoDataError):
                self.get("1")
        except NoReplyError as error:
            raise self._unreachable(str(error)) from error

    def close(self) -> None:
        connection, self._connection, self._open = self._connection, None, None
        if connection is not None:
            with contextlib.suppress(Exception):
                connection.disconnect()

    def _connect(self) -> Any:
        if not self.address.native:
            import mdsthin

            return mdsthin.Connection(self.address.server, timeout=self.timeout)
        try:
            import MDSplus
        except ImportError as error:
            raise InputError("MDSplus is not installed. Leave out ?client=MDSplus.") from error
        return MDSplus.Connection(self.address.server)

    def _ask(self, expression: str, tree: str | None, shot: int) -> np.ndarray:
        if tree is not None and self._open != (tree, shot):
            # After a failed open the server still reads from the tree before, so forget it first.
            self._open = None
            self._connection.openTree(tree, shot)
            self._open = (tree, shot)
        options = {"timeout": int(1000 * self.timeout)} if self.address.native else {}
        reply = self._connection.get(expression, **options)
        return np.asarray(None if reply is None else reply.data())

    def _unreachable(self, failure: str) -> ServerError:
        return ServerError(
            f"The MDSplus server {self.address.server} doesn't answer ({failure}). Check the "
            "address and the network, then run the command again; shots already stored are kept."
        )
