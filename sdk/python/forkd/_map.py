"""One fresh sandbox for each input, and a bounded number of them at once."""

import asyncio
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from ._threads import settled
from ._transport import ControllerError, Json

DEFAULT_JOBS = 8
# However it is escaped, this fits into the daemon's limit for a sandbox's variables.
MAX_INPUT_LENGTH = 4096
RETRY_SECS = 0.5


class Killable(Protocol):
    def kill(self) -> Any: ...


Child = TypeVar("Child", bound=Killable)
Input = TypeVar("Input")
Value = TypeVar("Value")


@dataclass
class Outcome(Generic[Input, Value]):
    """How one task of `map` ended."""

    index: int
    input: Input
    #: What the function returned, or None if it failed.
    value: Value | None = None
    #: What the function, or the spawn of its sandbox, raised.
    error: Exception | None = None


class _Room:
    """Lets tasks wait for each other. A daemon with room for fewer than `jobs` would fail all the rest."""

    def __init__(self) -> None:
        #: The tasks that have a sandbox or are asking for one. Threads may share sets with no lock.
        self._holders = {0}
        self._released: set[int] = set()

    @contextmanager
    def asking(self, index: int) -> Iterator[None]:
        """Around a spawn. Suppresses a refusal for lack of room, if another task may free some."""
        before = len(self._released)
        self._holders.add(index)
        try:
            yield
        except Exception as error:
            self._holders.discard(index)
            is_full = isinstance(error, ControllerError) and error.code in ("FORKD_BUSY", "FORKD_QUOTA")
            if not (is_full and (self._holders or len(self._released) > before)):
                raise

    def release(self, index: int) -> None:
        if index in self._holders:
            self._released.add(index)
            self._holders.discard(index)


def map_in_threads(
    spawn: Callable[..., Child],
    given: Iterable[Input],
    work: Callable[[Child, Input], Value],
    jobs: int,
    on_outcome: Callable[[Outcome[Input, Value]], object] | None,
    settings: Json,
) -> list[Outcome[Input, Value]]:
    outcomes: list[Outcome[Input, Value]] = _plan(given, jobs, settings)
    if not outcomes:
        return []
    # Alone, so that a missing snapshot is fetched once, and a wrong tag or token is one error.
    first = spawn(**_settings_for(outcomes[0], settings))
    live = {0: first}
    stopped = threading.Event()
    room = _Room()

    def kill(index: int) -> None:
        # One that cannot be killed ends at its time limit, and its result still counts.
        with suppress(KeyError, ControllerError):
            live.pop(index).kill()

    def spawn_when_room(outcome: Outcome[Input, Value]) -> Child:
        while True:
            with room.asking(outcome.index):
                return spawn(**_settings_for(outcome, settings))
            if stopped.wait(RETRY_SECS):
                raise CancelledError

    def attempt(outcome: Outcome[Input, Value]) -> Outcome[Input, Value]:
        try:
            child = live[outcome.index] = spawn_when_room(outcome) if outcome.index else first
            if not stopped.is_set():
                outcome.value = work(child, outcome.input)
        except Exception as error:
            outcome.error = error
        finally:
            kill(outcome.index)
            room.release(outcome.index)
        return outcome

    with ThreadPoolExecutor(jobs, "forkd") as pool:
        try:
            for task in as_completed([pool.submit(attempt, outcome) for outcome in outcomes]):
                outcome = task.result()
                if on_outcome:
                    on_outcome(outcome)
        finally:
            # After Ctrl-C, the threads end because their sandboxes do.
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for index in list(live):
                kill(index)
    return outcomes


async def map_in_tasks(
    spawn: Callable[..., Awaitable[Child]],
    given: Iterable[Input],
    work: Callable[[Child, Input], Awaitable[Value]],
    jobs: int,
    on_outcome: Callable[[Outcome[Input, Value]], object] | None,
    settings: Json,
) -> list[Outcome[Input, Value]]:
    outcomes: list[Outcome[Input, Value]] = _plan(given, jobs, settings)
    if not outcomes:
        return []
    unused = {0: await spawn(**_settings_for(outcomes[0], settings))}
    waiting = iter(outcomes)
    room = _Room()

    async def kill(child: Child) -> None:
        with suppress(ControllerError):
            await child.kill()

    async def spawn_when_room(outcome: Outcome[Input, Value]) -> Child:
        while True:
            with room.asking(outcome.index):
                return await spawn(**_settings_for(outcome, settings))
            await asyncio.sleep(RETRY_SECS)

    async def take_tasks() -> None:
        for outcome in waiting:
            try:
                child = unused.pop(outcome.index, None) or await spawn_when_room(outcome)
                try:
                    outcome.value = await work(child, outcome.input)
                finally:
                    await kill(child)
                    room.release(outcome.index)
            except Exception as error:
                outcome.error = error
            if on_outcome:
                await settled(on_outcome(outcome))

    workers = [asyncio.create_task(take_tasks()) for _ in outcomes[:jobs]]
    try:
        # Not gather, whose cancelling would be followed by ours, in the midst of a worker's clean-up.
        for finished in asyncio.as_completed(workers):
            await finished
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, *map(kill, unused.values()), return_exceptions=True)
    return outcomes


def _plan(inputs: Iterable[Input], jobs: int, settings: Json) -> list[Outcome[Input, Any]]:
    if isinstance(inputs, str):
        raise TypeError("inputs is a list, not one string")
    if not isinstance(jobs, int) or jobs < 1:
        raise ValueError(f"jobs is a whole number from 1 on, not {jobs!r}")
    for name in ("name", "target", "spawn"):
        if name in settings:
            raise TypeError(f"map spawns a sandbox for each input, so it takes no {name}")
    return [Outcome(index, each) for index, each in enumerate(inputs)]


def _settings_for(outcome: Outcome[Any, Any], settings: Json) -> Json:
    env = {**(settings.get("env") or {}), "FORKD_INDEX": str(outcome.index)}
    text = outcome.input
    if isinstance(text, str) and len(text) <= MAX_INPUT_LENGTH and not re.search("[\0\ud800-\udfff]", text):
        env["FORKD_INPUT"] = text
    is_fetched = outcome.index > 0 and settings.get("pull") == "always"
    return {**settings, "env": env, **({"pull": "missing"} if is_fetched else {})}
