"""Loads a test suite once, and runs a share of it in each of three forks.

Usage, with `forkd serve` running and `pip install sdk/python`: python3 examples/split_tests.py [SNAPSHOT]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from forkd import Sandbox

FORKS = 3
SUITE = """
import unittest

SQUARES = [n * n for n in range(10_000)]  # Stands for a costly fixture, which every fork inherits.

class Squares(unittest.TestCase):
    def test_first(self): self.assertEqual(SQUARES[0], 0)
    def test_last(self): self.assertEqual(SQUARES[-1], 99_980_001)
    def test_length(self): self.assertEqual(len(SQUARES), 10_000)
    def test_member(self): self.assertIn(144, SQUARES)
    def test_order(self): self.assertEqual(SQUARES, sorted(SQUARES))
    def test_unique(self): self.assertEqual(len(set(SQUARES)), len(SQUARES))

tests = list(unittest.defaultTestLoader.loadTestsFromTestCase(Squares))
"""


def run_share(index: int, fork: Sandbox) -> bool:
    with fork:
        share = f"unittest.TestSuite(tests[{index}::{FORKS}])"
        fork.eval(f"result = unittest.TextTestRunner().run({share})")
        passed = fork.eval("result.wasSuccessful()") == "True"
        count = fork.eval("result.testsRun")
    sys.stdout.write(f"fork {index}: {count} tests {'passed' if passed else 'ran, and some FAILED'}\n")
    return passed


with Sandbox(sys.argv[1] if len(sys.argv) > 1 else "demo/py-base", timeout=120) as loaded:
    loaded.eval(SUITE)
    forks = loaded.fork(FORKS)

with ThreadPoolExecutor(FORKS) as pool:
    sys.exit(0 if all(list(pool.map(run_share, range(FORKS), forks))) else 1)
