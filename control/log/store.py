"""The append-only log: one SQLite table, safe for many writers on one host.

It uses SQLite's rollback journal, because the write-ahead log needs shared memory that NFS lacks.
"""

import getpass
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from nextshot.control.log.entries import BODY, Body, Entry, Setup
from nextshot.control.log.state import State
from nextshot.data_pipeline.errors import NextshotError, require_format
from nextshot.data_pipeline.files import LOG_FORMAT
from nextshot.data_pipeline.schema import explain

FORMAT = LOG_FORMAT
"""Each version only adds fields, so an older log takes this one with its next entry."""
LOCK_WAIT_S = 30.0
SCHEMA = f"""
BEGIN;
PRAGMA user_version = {FORMAT};
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, who TEXT NOT NULL, kind TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE TRIGGER no_update BEFORE UPDATE ON entries
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON entries
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
COMMIT;
"""
RESTORE = "Restore the campaign folder from a backup."
REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another program holds it locked. Try again.",
    sqlite3.SQLITE_FULL: "Free some disk space, then try again.",
    sqlite3.SQLITE_IOERR: "Check the disk's free space and your quota, then try again.",
    sqlite3.SQLITE_READONLY: "You need write access to the campaign folder.",
    sqlite3.SQLITE_CANTOPEN: "Check that the folder is there, and its permissions and free space.",
}
_signer: ContextVar[str | None] = ContextVar("signer", default=None)


class LogError(NextshotError):
    """The log can't be read or written just now. The entry in question was not stored."""


class LogBusyError(LogError):
    """Another program holds the log locked."""

    temporary = True


class Transaction:
    """Entries that are stored together or not at all. `state` includes those added so far."""

    def __init__(self, connection: sqlite3.Connection, state: State, who: str) -> None:
        self.state, self._connection, self._who = state, connection, who
        self._when = datetime.now(UTC).isoformat(timespec="milliseconds")

    def add(self, bodies: Sequence[Body]) -> None:
        numbered = enumerate(bodies, self.state.revision + 1)
        entries = [Entry(number, self._when, self._who, body) for number, body in numbered]
        self._connection.executemany(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?)",
            [(e.id, e.when, e.who, e.body.kind, e.body.model_dump_json()) for e in entries],
        )
        if entries:
            self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        self.state = self.state.extended(entries)

    def commit(self, *, keep_lock: bool = False) -> None:
        """Put the entries on disk. With `keep_lock`, nobody can use the log until the end."""
        if keep_lock:
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._connection.execute("COMMIT")


class Log:
    """A campaign's entries, and the state that they add up to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = State()
        self._lock = threading.Lock()

    @classmethod
    def create(cls, path: Path, setup: Setup, who: str) -> Self:
        log = cls(path)
        with log._connect("rwc") as connection:
            connection.executescript(SCHEMA)
        log.append(who, lambda _: [setup])
        return log

    def read(self) -> State:
        """The present state. Only entries that are new since the last call are read."""
        with self._connect() as connection:
            return self._catch_up(connection)

    def append(self, who: str, decide: Callable[[State], Sequence[Body]]) -> State:
        """Store all that `decide` returns, or nothing; it is on disk when this returns.

        No other writer can slip in between the state that `decide` sees and the new entries.
        """
        with self.locked(who) as log:
            log.add(decide(log.state))
            log.commit()
        return log.state

    @contextmanager
    def locked(self, who: str) -> Iterator[Transaction]:
        """Keep every other writer out. What is not committed by the end is dropped."""
        with self._connect() as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE")
            yield Transaction(connection, self._catch_up(connection), who)

    def _catch_up(self, connection: sqlite3.Connection) -> State:
        state = self._state
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version == 0:
            raise LogError(f"{self.path} is empty, or is not a campaign's log. {RESTORE}")
        require_format(f"The campaign {self.path.parent}", version, FORMAT)
        rows = connection.execute(
            "SELECT id, time, who, body FROM entries WHERE id >= ? ORDER BY id", (state.revision,)
        ).fetchall()
        if state.entries and (not rows or rows.pop(0)[1] != state.entries[-1].when):
            raise LogError(f"{self.path} was replaced while in use. Open the campaign again.")
        state = state.extended([self._parse(*row) for row in rows])
        with self._lock:
            if state.revision > self._state.revision:
                self._state = state
        return state

    def _parse(self, number: int, when: str, who: str, body: str) -> Entry:
        try:
            return Entry(number, when, who, BODY.validate_json(body))
        except ValidationError as error:
            raise LogError(
                f"Entry {number} of {self.path} can't be read ({explain(error)}). "
                f"If a newer nextshot wrote it, upgrade. Otherwise: {RESTORE}"
            ) from error

    @contextmanager
    def _connect(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """A connection for one operation, so that threads and forks share none."""
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            with closing(
                sqlite3.connect(address, uri=True, timeout=LOCK_WAIT_S, isolation_level=None)
            ) as connection:
                yield connection
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            remedy = REMEDIES.get(code, RESTORE)
            message = f"Can't use {self.path}: {error}. Nothing was stored. {remedy}"
            raise (LogBusyError if code == sqlite3.SQLITE_BUSY else LogError)(message) from error


def login() -> str:
    """The name that signs entries unless another is given."""
    try:
        return _signer.get() or os.environ.get("NEXTSHOT_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


@contextmanager
def signed_by(name: str) -> Iterator[None]:
    """Let `name` sign for the campaigns that this thread starts or opens meanwhile."""
    token = _signer.set(name)
    try:
        yield
    finally:
        _signer.reset(token)
