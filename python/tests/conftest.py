import os
from pathlib import Path

from hypothesis import HealthCheck, settings

# Starting BLAS threads takes longer than most tests.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# For the processes that tests start.
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=12,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
