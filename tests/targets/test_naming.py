"""What a user names as an env."""

import pytest

from rlperf.targets import Target
from tests.support.repos import write


def test_a_module_that_leaves_registering_to_an_older_gymnasium(tmp_path):
    write(tmp_path, {"old_roads.py": "def register_roads():\n    pass"})
    with pytest.raises(Exception, match="importing old_roads does not register it with Gymnasium") as raised:
        Target("old_roads:highway-v0", {}, str(tmp_path))()
    assert "module:Id" not in str(raised.value)
