from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from ._controller import Controller
from ._map import DEFAULT_JOBS, Input, Outcome, Value, map_in_threads
from ._processes import CommandResult, arguments_of, result_of
from ._run import TextHandler
from ._transport import ControllerError, Json


class EvalError(RuntimeError):
    """Evaluated code raised an exception, or ran out of time."""

    def __init__(self, answer: Json) -> None:
        super().__init__(answer)
        #: All that `Controller.eval_code` returns.
        self.answer = answer
        self.traceback: str | None = answer["traceback"]

    def __str__(self) -> str:
        return str(self.answer["error"])


class Commands:
    def __init__(self, controller: Controller, sandbox_id: str) -> None:
        self._controller = controller
        self._id = sandbox_id

    def run(
        self,
        cmd: str | Sequence[str],
        timeout: float = 30,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        stdin: str | None = None,
        on_stdout: TextHandler | None = None,
        on_stderr: TextHandler | None = None,
    ) -> CommandResult:
        """A string runs under `/bin/sh -c`, and a list with no shell. A non-zero exit does not raise."""
        answer = self._controller.exec_command(
            self._id,
            arguments_of(cmd),
            timeout,
            env=env,
            cwd=cwd,
            user=user,
            stdin=stdin,
            on_stdout=on_stdout,
            on_stderr=on_stderr,
        )
        return result_of(answer)


class Sandbox:
    """One sandbox, spawned from `tag` (by default FORKD_TAG, or else "pyagent").

    With `spawn=False` it attaches to the sandbox whose id or name is `target`, and `kill` does nothing.
    `timeout` is the time limit of `eval`. `settings` are keywords of `Controller.spawn_sandboxes`.
    """

    def __init__(
        self,
        tag: str | None = None,
        target: str | None = None,
        timeout: float = 30,
        *,
        spawn: bool = True,
        controller: Controller | None = None,
        **settings: Any,
    ) -> None:
        controller = controller or Controller()
        if "n" in settings:
            raise TypeError("a Sandbox is one sandbox: for more, use its fork(n)")
        if spawn:
            info = controller.spawn_sandboxes(tag or os.environ.get("FORKD_TAG") or "pyagent", **settings)[0]
        elif not target or ":" in target:
            raise ValueError(
                'with spawn=False, target is a sandbox\'s id, such as info["id"]: guests have no address'
            )
        else:
            info = controller.get_sandbox(target)
        self._adopt(controller, info, timeout, spawn)

    def _adopt(self, controller: Controller, info: Json, timeout: float, is_ours: bool) -> Sandbox:
        self.id: str = info["id"]
        self.tag: str = info["snapshot_tag"]
        #: As it was when this object was made.
        self.info = info
        self.timeout = timeout
        self.commands = Commands(controller, self.id)
        self.processes = controller.processes(self.id)
        self.files = controller.files(self.id)
        self._controller = controller
        self._is_ours = is_ours
        return self

    @classmethod
    def create(cls, *args: Any, **keywords: Any) -> Sandbox:
        return cls(*args, **keywords)

    @classmethod
    def map(
        cls,
        tag: str,
        inputs: Iterable[Input],
        work: Callable[[Sandbox, Input], Value],
        *,
        jobs: int = DEFAULT_JOBS,
        on_outcome: Callable[[Outcome[Input, Value]], object] | None = None,
        **settings: Any,
    ) -> list[Outcome[Input, Value]]:
        """Calls `work` for each input with a fresh sandbox of `tag`, which is killed afterwards.

        Outcomes are in the inputs' order, and one task's exception does not end the others. Raises if the
        first sandbox cannot be spawned. `on_outcome` sees each as it ends. `settings` are as for `Sandbox`.
        If the daemon has room for fewer than `jobs` sandboxes, tasks wait for each other.
        """
        return map_in_threads(partial(cls, tag), inputs, work, jobs, on_outcome, settings)

    def eval(
        self,
        code: str,
        timeout: float | None = None,
        *,
        language: Literal["python", "node"] | None = None,
        on_stdout: TextHandler | None = None,
        on_stderr: TextHandler | None = None,
    ) -> str | None:
        """Returns the repr of the final expression, or None after a statement. Raises EvalError."""
        limit = self.timeout if timeout is None else timeout
        answer = self._controller.eval_code(
            self.id, code, limit, language=language, on_stdout=on_stdout, on_stderr=on_stderr
        )
        if answer["error"] is not None:
            raise EvalError(answer)
        result: str | None = answer["result"]
        return result

    def ping(self) -> Json:
        return self._controller.ping_sandbox(self.id)

    def preview(self, port: int, *, ttl_secs: float | None = None) -> Json:
        """Its `url` opens the web server on `port` in a browser, for `ttl_secs` or the sandbox's life."""
        return self._controller.preview_sandbox(self.id, port, ttl_secs=ttl_secs)

    def network(self) -> Json:
        """What it may reach."""
        return self._controller.sandbox_network(self.id)

    def set_network(self, rules: Mapping[str, Any]) -> Json:
        """Replaces its `mode`, `allow` and `deny`. Connections that the new rules do not allow are reset."""
        return self._controller.set_sandbox_network(self.id, rules)

    def pause(self) -> Json:
        """Stores it and frees its memory. It outlasts the daemon."""
        return self._controller.pause_sandbox(self.id)

    def resume(self, *, ttl_secs: float | None = None, reboot: bool = False) -> Json:
        return self._controller.resume_sandbox(self.id, ttl_secs=ttl_secs, reboot=reboot)

    def logs(self) -> Json:
        """Also after it has ended, and then says why."""
        return self._controller.sandbox_logs(self.id)

    def stats(self) -> Json:
        return self._controller.sandbox_stats(self.id)

    def fork(self, n: int = 1, *, ttl_secs: float | None = None) -> list[Sandbox]:
        """`n` copies of it as it is now: memory, files and processes. They outlive it."""
        infos = self._controller.fork_sandbox(self.id, n, ttl_secs=ttl_secs)
        return [object.__new__(Sandbox)._adopt(self._controller, info, self.timeout, True) for info in infos]

    def branch(self, tag: str | None = None, *, replace: bool = False) -> Json:
        """Stores it under a tag, to spawn from later or to push. It runs on."""
        return self._controller.branch_sandbox(self.id, tag, replace=replace)

    def kill(self) -> None:
        """Does nothing if it has ended already."""
        if not self._is_ours:
            return
        try:
            self._controller.kill_sandbox(self.id)
        except ControllerError as error:
            if error.status != 404:
                raise
        self._is_ours = False

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        # The first failure is the one that explains.
        with suppress(*([ControllerError] if failure else [])):
            self.kill()

    def __repr__(self) -> str:
        return f"<Sandbox {self.id} of {self.tag}>"
