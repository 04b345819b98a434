import os

# The tests run in several processes, whose BLAS threads would only wait for one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from frame_snapshots import FrameExtension


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(FrameExtension)


# The same examples on every run. `--hypothesis-profile=thorough` looks further.
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=5_000)
settings.load_profile("quick")
