"""``bench vision`` at another size, or for some of its methods, on one core.

vision_methods.py DATA KEPT_FOLDER OBJECT STEPS ALIGN_STEPS [METHOD...]
"""

import sys
from pathlib import Path

from nextstate.cli.output import print_json, progress
from nextstate.vision_training.recipe import Recipe
from nextstate_benchmarks.suites import Request
from nextstate_benchmarks.suites.vision import ALL_METHODS, compare

data, kept, name, steps, align_steps, *methods = sys.argv[1:]
request = Request(task=name, data=Path(data), progress=progress, results=Path(kept))
print_json(compare(request, Recipe(steps=steps, align_steps=align_steps), methods or ALL_METHODS))
