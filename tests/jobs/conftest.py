import sys
from pathlib import Path

from tracker.bundled import bundled_folder

# The suites' folder, as when the tracker loads one; and this folder, for spawned processes.
sys.path += [str(bundled_folder("jobs")), str(Path(__file__).parent)]
