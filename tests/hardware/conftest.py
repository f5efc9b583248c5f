"""These tests use the graph tests' tools, their private domain, and their skip without ROS."""

import runpy
import sys
from pathlib import Path

GRAPH_TESTS = Path(__file__).parents[1] / "graph"
sys.path.insert(0, str(GRAPH_TESTS))

_shared = runpy.run_path(str(GRAPH_TESTS / "conftest.py"))
domain = _shared["domain"]
pytest_pycollect_makemodule = _shared["pytest_pycollect_makemodule"]
