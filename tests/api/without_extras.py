"""Runs a script or module as the base install would: no extra's library can be found."""

import runpy
import sys
from importlib.machinery import PathFinder

from nextstate.core.extras import EXTRA_OF_MODULE


class BaseInstall(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in EXTRA_OF_MODULE else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = BaseInstall
del sys.argv[0]
(runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module)(
    sys.argv[0], run_name="__main__"
)
