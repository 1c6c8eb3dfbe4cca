"""What the lowest versions of the dependencies cannot do, for `make test-lowest`."""

from importlib import metadata

import pytest
from packaging.version import Version


def older(package, version):
    return Version(metadata.version(package)) < Version(version)


def needs(package, version, reason):
    return pytest.mark.skipif(older(package, version), reason=f"needs {package} {version}: {reason}")


TAXI = "Taxi-v3" if older("gymnasium", "1.3") else "Taxi-v4"
needs_metal_source = needs("mlx", "0.32", "older ones write no Metal source without a GPU")
