"""Who is asking. The guard finds that out before any route runs."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection

from mamip.store.journal import local_user

SCOPE_KEY, READERS_KEY = "mamip.identity", "mamip.readers"


@dataclass(frozen=True)
class Identity:
    """A reader, such as `Identity("aberg", "Anna Berg", is_verified=True)`."""

    login: str
    """It is the author of the reader's edits, and no two readers share it."""
    name: str
    """This is the full name, as a signature shows it."""
    is_verified: bool
    """It is true after a password or a single sign-on, and false on a laptop, where nobody logs in."""


def local_identity() -> Identity:
    """Give the user who runs this program."""
    login = local_user()
    return Identity(login, login, is_verified=False)


def identity_of(request: HTTPConnection) -> Identity:
    """Give the reader who sent a request, or who opened a WebSocket."""
    identity: Identity = request.scope[SCOPE_KEY]
    return identity


def known_readers(request: HTTPConnection) -> list[Identity]:
    """Give the readers who can sign in, by name. A laptop has none."""
    return sorted(request.scope.get(READERS_KEY, list)(), key=lambda reader: reader.name.casefold())
