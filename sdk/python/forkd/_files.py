import os
from collections.abc import Iterator
from typing import cast

from ._transport import Json, Transport

GuestPath = str | os.PathLike[str]


class Files:
    """A sandbox's files, as `user` sees them, or else the user that commands run as.

    A relative path starts at that user's home. Where the guest refuses, the ControllerError has an `errno`.
    """

    def __init__(self, transport: Transport, sandbox_route: str) -> None:
        self._transport = transport
        self._route = f"{sandbox_route}/files"

    def read(self, path: GuestPath, *, user: str | None = None) -> str:
        """As UTF-8."""
        return self.read_bytes(path, user=user).decode()

    def read_bytes(self, path: GuestPath, *, user: str | None = None) -> bytes:
        return b"".join(self.stream(path, user=user))

    def stream(self, path: GuestPath, *, user: str | None = None) -> Iterator[bytes]:
        """Piece by piece, in bounded memory."""
        return self._transport.download(self._route, _where(path, user))

    def write(
        self, path: GuestPath, content: str | bytes, *, mode: int | None = None, user: str | None = None
    ) -> None:
        """Makes the folders that it needs."""
        data = content.encode() if isinstance(content, str) else content
        self._transport.upload(self._route, {**_where(path, user), "mode": mode}, data)

    def stat(self, path: GuestPath, *, user: str | None = None) -> Json:
        """Does not follow a link."""
        return cast(Json, self._transport.call("GET", f"{self._route}/stat", query=_where(path, user)))

    def make_dir(self, path: GuestPath, *, user: str | None = None) -> None:
        self._transport.call("POST", f"{self._route}/mkdir", _where(path, user))

    def rename(self, path: GuestPath, to: GuestPath, *, user: str | None = None) -> None:
        self._transport.call("POST", f"{self._route}/move", {**_where(path, user), "to": os.fspath(to)})

    def remove(self, path: GuestPath, *, user: str | None = None) -> None:
        """With all that is in it."""
        self._transport.call("DELETE", self._route, query=_where(path, user))

    def list(self, path: GuestPath, *, user: str | None = None) -> list[Json]:
        """By name."""
        return cast(list[Json], self._transport.call("GET", f"{self._route}/list", query=_where(path, user)))


def _where(path: GuestPath, user: str | None) -> Json:
    return {"path": os.fspath(path), "user": user}
