"""Needs a daemon at FORKD_URL with the tag `py-base`."""

import time
import unittest

from forkd import CommandResult, Controller, ControllerError, EvalError, Sandbox

LIMIT = 300


class WithLinux(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        controller = Controller(timeout=LIMIT)
        cls.sandbox = Sandbox("py-base", timeout=LIMIT, controller=controller, network={"mode": "none"})
        cls.addClassCleanup(cls.sandbox.kill)

    def test_commands(self):
        run, seen = self.sandbox.commands.run, []
        result = run(
            'cat; echo "$PWD $A" >&2; exit 3',
            LIMIT,
            stdin="é",
            cwd="/tmp",
            env={"A": "b"},
            on_stdout=seen.append,
        )
        self.assertEqual(result, CommandResult("é", "/tmp b\n", 3))
        self.assertEqual(seen, ["é"])
        self.assertEqual(run(["echo", "$HOME;"], LIMIT).stdout, "$HOME;\n")
        missing = run(["no-such-program"], LIMIT)
        self.assertEqual(missing.exit_code, 127)
        self.assertIn("no-such-program", missing.stderr)
        self.assertTrue(run("sleep 1000", 0.2).timed_out)

    def test_a_command_that_is_given_up_is_killed(self):
        def interrupt(text):
            raise InterruptedError(int(text))

        with self.assertRaises(InterruptedError) as caught:
            self.sandbox.commands.run("echo $$; exec sleep 1000", 0, on_stdout=interrupt)
        deadline = time.monotonic() + LIMIT
        while self.sandbox.commands.run(f"kill -0 {caught.exception.args[0]}", LIMIT).exit_code == 0:
            self.assertLess(time.monotonic(), deadline)

    def test_eval(self):
        self.assertIsNone(self.sandbox.eval("word = 'a'"))
        self.assertEqual(self.sandbox.eval("word * 2"), "'aa'")
        with self.assertRaisesRegex(RuntimeError, "^ZeroDivisionError") as caught:
            self.sandbox.eval("1 / 0")
        self.assertIsInstance(caught.exception, EvalError)
        self.assertIn("Traceback", caught.exception.traceback)

    def test_files(self):
        files, content = self.sandbox.files, bytes(range(256)) * 4200
        files.write("/tmp/new/a b+&é", content, mode=0o700)
        files.rename("/tmp/new/a b+&é", "/tmp/new/b")
        files.write("/tmp/new/empty", "")
        files.make_dir("/tmp/new/c")
        self.assertTrue(files.read_bytes("/tmp/new/b") == content)
        self.assertEqual(files.read("/tmp/new/empty"), "")
        self.assertEqual(files.stat("/tmp/new/b")["mode"], 0o700)
        self.assertEqual([entry["name"] for entry in files.list("/tmp/new")], ["b", "c", "empty"])
        files.remove("/tmp/new")
        with self.assertRaises(ControllerError) as caught:
            files.read("/tmp/new/b")
        self.assertEqual(caught.exception.errno, "ENOENT")

    def test_forks_start_alike_and_part(self):
        self.sandbox.eval("items = [1]")
        first, second = self.sandbox.fork(2)
        with first, second:
            first.eval("items.append(2)")
            self.assertEqual(
                [each.eval("items") for each in (first, second, self.sandbox)], ["[1, 2]", "[1]", "[1]"]
            )


unittest.main()
