"""The asv plugin that makes `asv publish` add the front page; list it as ".rlperf.dashboard.plugin"."""

import functools
from typing import Any

from asv.commands.publish import Publish
from asv.console import log

from rlperf.dashboard import commits, site
from rlperf.tracking.patching import wrap


@functools.cache
def setup() -> None:
    wrap(Publish, "run", _publish)


def _publish(original: Any, command: Any, conf: Any, range_spec: Any = None, **options: Any) -> Any:
    if conf.show_commit_url in ("#", ""):
        conf.show_commit_url = commits.commit_url(conf.repo) or "#"
    status = original(command, conf, range_spec, **options)
    log.info("Writing the front page")
    site.build(conf, range_spec)
    return status
