"""The errors that nextshot raises on purpose."""


class NextshotError(Exception):
    """Base of every deliberate error. Its message names the cause and the remedy."""


class InputError(NextshotError, ValueError):
    """A file, argument or request that can't be used as given."""


def require_format(what: str, found: object, supported: int) -> None:
    """Refuse stored data of a format version that this release doesn't read."""
    if found != supported:
        raise InputError(
            f"{what} has format version {found}, and this nextshot reads version {supported}. "
            "Open it with the release that wrote it, or a newer one."
        )
