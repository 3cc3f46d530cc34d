"""A client of `forkd serve`.

with Sandbox("py-pandas") as sandbox:
    print(sandbox.commands.run("uname -r").stdout)
"""

from ._controller import BranchMode, Controller
from ._files import Files
from ._sandbox import CommandResult, Commands, EvalError, Sandbox
from ._transport import ControllerError

__all__ = [
    "BranchMode",
    "CommandResult",
    "Commands",
    "Controller",
    "ControllerError",
    "EvalError",
    "Files",
    "Sandbox",
]
