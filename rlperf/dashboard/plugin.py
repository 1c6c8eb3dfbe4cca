"""The asv plugin that makes `asv publish` add the front page; list it as ".rlperf.dashboard.plugin"."""

from collections.abc import Callable
from typing import Any

from rlperf.builds import patches, publishing
from rlperf.dashboard import commits, site


def setup() -> None:
    patches.install("dashboard")
    publishing.extensions[:] = [_publish]


def _publish(stock: Callable[[], Any], conf: Any, range_spec: Any) -> Any:
    if conf.show_commit_url in ("#", ""):
        conf.show_commit_url = commits.commit_url(conf.repo) or "#"
    status = stock()
    publishing.log.info("Writing the front page")
    site.build(conf, range_spec)
    return status
