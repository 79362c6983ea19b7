import os

import pytest
from hypothesis import HealthCheck, Phase, settings

# Seeded and quick. HYPOTHESIS_PROFILE=long draws many fresh cases, and shrinks one that fails.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, phases=[Phase.explicit, Phase.generate], **common)
settings.register_profile("long", max_examples=1000, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Features are kept out of the user's cache too. Kernels are not, since they take long to compile."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("eblcli.learning.frozen.cache.cache_folder", tmp_path_factory.getbasetemp)
