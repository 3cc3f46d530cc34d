"""Drives the daemon through E2B's Python clients. A guest test runs one function at a time."""

import asyncio
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timezone

import e2b
import e2b_code_interpreter

for name in ("E2B_API_URL", "E2B_SANDBOX_URL"):
    assert os.environ[name].startswith("http://127.0.0.1:"), name

CLOSED = {"allow_internet_access": False, "timeout": 1200, "request_timeout": 300}


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def same(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


def commands_and_files():
    with e2b.Sandbox.create(envs={"WHO": "wörld"}, **CLOSED) as box:
        pieces = []
        same(box.commands.run("echo $WHO", on_stdout=pieces.append, timeout=0).stdout, "wörld\n")
        same(pieces, ["wörld\n"])
        with raises(e2b.CommandExitException, "code 3"):
            box.commands.run("exit 3", timeout=0)
        with raises(e2b.TimeoutException):
            box.commands.run("sleep 300", timeout=1)

        cat = box.commands.run("cat", background=True, stdin=True, timeout=0)
        cat.disconnect()
        assert cat.pid in [process.pid for process in box.commands.list()]
        again = box.commands.connect(cat.pid, timeout=0)
        box.commands.send_stdin(cat.pid, "a")
        box.commands.stream_input(cat.pid, ["b", b"c" * 200_000])
        box.commands.close_stdin(cat.pid)
        assert again.wait().stdout == "ab" + "c" * 200_000
        same(box.commands.kill(cat.pid), False)

        same(box.files.write("/w/é.txt", "text").path, "/w/é.txt")
        box.files.write("/w/stream", io.BytesIO(b"\0\xff" * 1000), gzip=True)
        box.files.write_files([{"path": "/w/d/a", "data": ""}, {"path": '/w/d/"b"', "data": b"b"}])
        same(box.files.read("/w/stream", format="bytes"), b"\0\xff" * 1000)
        same([entry.name for entry in box.files.list("/w", depth=2)], ["d", '"b"', "a", "stream", "é.txt"])
        watcher = box.files.watch_dir("/w")
        same(box.files.rename("/w/é.txt", "/w/moved").size, 4)
        events = [(event.type.value, event.name) for event in watcher.get_new_events()]
        same(events, [("rename", "é.txt"), ("create", "moved")])
        same(watcher.get_new_events(), [])
        box.files.make_dir("/w/once")
        with ThreadPoolExecutor(8) as pool:
            batches = list(pool.map(lambda _: watcher.get_new_events(), range(8)))
        same([event.name for batch in batches for event in batch], ["once"])
        watcher.stop()
        box.files.remove("/w")
        same(box.files.exists("/w"), False)
        with raises(e2b.FileNotFoundException):
            box.files.read("/w/moved")
        sleeper = box.commands.run("sleep 3000", background=True, timeout=0)
    same(box.is_running(), False)
    with raises(e2b.exceptions.SandboxNotRunningException):
        sleeper.wait()


def lifecycle():
    labels = {"a b&c": "50% = ü"}
    with e2b.Sandbox.create(metadata=labels, idempotency_key="once", **CLOSED) as box:
        repeat = e2b.Sandbox.create(metadata=labels, idempotency_key="once", **CLOSED)
        same(repeat.sandbox_id, box.sandbox_id)
        same(box.get_info().allow_internet_access, False)
        box.files.write("/kept", "yes")
        same([box.pause(), box.pause(), box.is_running()], [True, False, False])
        query = e2b.SandboxQuery(metadata=labels, state=[e2b.SandboxState.PAUSED, e2b.SandboxState.RUNNING])
        same([each.sandbox_id for each in e2b.Sandbox.list(query).next_items()], [box.sandbox_id])
        box.connect(timeout=3000)
        assert (box.get_info().end_at - datetime.now(timezone.utc)).total_seconds() > 2000
        snapshot = box.create_snapshot()
        same([each.snapshot_id for each in box.list_snapshots().next_items()], [snapshot.snapshot_id])
        for child in [*box.fork(), e2b.Sandbox.create(snapshot.snapshot_id, **CLOSED)]:
            same(child.files.read("/kept"), "yes")
            child.kill()
        same(e2b.Sandbox.delete_snapshot(snapshot.snapshot_id), True)
    with raises(e2b.SandboxException, "size of its template"):
        e2b.Sandbox.create(cpu_count=4, **CLOSED)


async def asynchronous():
    async with await e2b.AsyncSandbox.create(**CLOSED) as box:
        runs = await asyncio.gather(*(box.commands.run(f"echo {n}", timeout=0) for n in range(3)))
        same([run.stdout for run in runs], ["0\n", "1\n", "2\n"])
        events = asyncio.Queue()
        watcher = await box.files.watch_dir("/tmp", events.put_nowait, timeout=0)
        await box.files.write("/tmp/x", "async")
        same((await events.get()).name, "x")
        await watcher.stop()
        screen = []
        terminal = await box.pty.create(e2b.PtySize(rows=11, cols=77), screen.append, timeout=0)
        await box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
        await terminal.wait()
        assert b"11 77" in b"".join(screen), screen
        await box.pause()
        await box.connect()
        same(await box.files.read("/tmp/x"), "async")
    async with await e2b_code_interpreter.AsyncSandbox.create(**CLOSED) as box:
        same((await box.run_code("6 * 7")).text, "42")


def code_interpreter():
    with e2b_code_interpreter.Sandbox.create(**CLOSED) as box:
        run = box.run_code("x = 20\nprint('hi')\npandas.DataFrame({'a': [x]})")
        same(("".join(run.logs.stdout), run.text, run.execution_count), ("hi\n", "    a\n0  20", 1))
        assert "<td>20</td>" in run.results[0].html
        error = box.run_code("x / 0").error
        same((error.name, error.value), ("ZeroDivisionError", "division by zero"))
        context = box.create_code_context(cwd="/work")
        same(
            box.run_code("import os; os.getcwd(), 'x' in globals()", context=context).text, "('/work', False)"
        )
        box.remove_code_context(context)
        with raises(e2b.NotFoundException):
            box.run_code("1", context=context)


def build():
    def logs_of(template):
        lines = []
        e2b.Template.build(template, "more", memory_mb=160, on_build_logs=lambda it: lines.append(it.message))
        return "\n".join(lines)

    base = e2b.Template(file_context_path=sys.argv[2]).from_template("app:v1")
    more = base.set_user("guest").copy("run.sh", "/tmp/")
    assert "booted with 160 MiB" in logs_of(more)
    again = logs_of(more)
    assert "Reusing 4 of 4 steps" in again and "booted" not in again, again
    with e2b.Sandbox.create("more", **CLOSED) as box:
        same(box.get_info().memory_mb, 160)
        script = "whoami; stat -c %U /tmp/run.sh; pidof sleep | wc -w"
        same(box.commands.run(script, timeout=0).stdout, "guest\nguest\n1\n")


outcome = globals()[sys.argv[1]]()
if outcome:
    asyncio.run(outcome)
print("passed")
