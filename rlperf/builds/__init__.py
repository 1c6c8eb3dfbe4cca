"""The only importer of asv: its patches, and the way from a commit to a built side."""

from importlib import metadata

from asv.util import UserError
from packaging.specifiers import SpecifierSet

# rlperf uses parts of both that are not public. The ranges are those in pyproject.toml.
SUPPORTED = {"asv": ">=0.6.6,<0.7", "asv_runner": ">=0.2.5,<0.4"}


def is_supported(package: str, version: str) -> bool:
    return SpecifierSet(SUPPORTED[package]).contains(version, prereleases=True)


for _package, _range in SUPPORTED.items():
    if not is_supported(_package, _found := metadata.version(_package)):
        _error = UserError(
            f"rlperf does not work with {_package} {_found}; run `pip install '{_package}{_range}'`"
        )
        _error.explains_itself = True
        raise _error
