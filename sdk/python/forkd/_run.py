"""Commands and evaluations, whose output may be followed as it comes."""

import base64
import codecs
from collections.abc import Callable
from contextlib import suppress

from ._transport import ControllerError, Json, Transport

TextHandler = Callable[[str], object]

MAX_OUTPUT = 16 << 20


class _Stream:
    """Passes all output on, never half a character, and keeps its beginning."""

    def __init__(self, on_text: TextHandler | None) -> None:
        self.is_cut = False
        self._kept = bytearray()
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        room = MAX_OUTPUT - len(self._kept)
        self.is_cut |= len(data) > room
        self._kept += data[:room]
        self._pass(self._decoder.decode(data))

    def end(self, last: str) -> str:
        """`last` came with the result, such as the reason why a program did not start."""
        self._pass(self._decoder.decode(b"", final=True) + last)
        return self._kept.decode(errors="replace") + last

    def _pass(self, text: str) -> None:
        if text and self._on_text:
            self._on_text(text)


def run(
    transport: Transport,
    sandbox_route: str,
    verb: str,
    request: Json,
    on_stdout: TextHandler | None,
    on_stderr: TextHandler | None,
) -> Json:
    """The daemon lets a command outlive its client, so one that is given up is killed from here."""
    streams = {"stdout": _Stream(on_stdout), "stderr": _Stream(on_stderr)}
    pid = None

    def on_event(event: Json) -> None:
        nonlocal pid
        if event["type"] == "start":
            pid = event["pid"]
        elif event["type"] in streams:
            streams[event["type"]].add(base64.b64decode(event["data"]))

    try:
        result: Json = transport.call("POST", f"{sandbox_route}/{verb}", request, on_event=on_event)
    except BaseException:
        if pid is not None:
            with suppress(ControllerError):
                transport.call("POST", f"{sandbox_route}/processes/{pid}/signal", {"signal": "SIGKILL"})
        raise
    for name, stream in streams.items():
        result[name] = stream.end(result[name])
        result["truncated"] |= stream.is_cut
    return result
