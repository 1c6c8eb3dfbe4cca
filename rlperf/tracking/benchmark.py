"""Base classes that put rlperf's timers under asv.

Today's benchmarks run against the copy of this file in each older commit, so what it offers them
can grow only behind `require`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from rlperf import _blas, _machine
from rlperf._text import bytes_text
from rlperf.scripts.script import SEED_VARIABLE
from rlperf.targets import Target
from rlperf.targets.naming import closing
from rlperf.timing.reference import reference_work

if TYPE_CHECKING:
    from rlperf.timing.workloads import Workload

T = TypeVar("T")

_ROUND_SECONDS, _SAMPLES_PER_ROUND = 0.15, 5  # where asv runs a benchmark by itself, without rlperf's plugin
_REFERENCE_SECONDS = 0.015


class Skip(NotImplementedError):
    """asv skips a case whose set-up raises NotImplementedError."""


class MissingFeature(Skip):
    """The commit lacks something, as opposed to the machine."""


def check_version(cls: type) -> None:
    if not isinstance(getattr(cls, "version", None), str):
        raise TypeError(f'{cls.__name__} needs a version, such as version = "1"')


class _Tracked:
    version: ClassVar[str]  # raise it when the work changes; that starts a new history
    grid: ClassVar[dict[str, list[Any]]] = {}  # "device" and "form" are applied before the work is built
    work_unit: ClassVar[str] = "call"
    # For the dashboard: classes with one `chart` share it, plotted over `axis` and named by `label`.
    chart: ClassVar[str] = ""
    axis: ClassVar[str] = ""
    label: ClassVar[str] = ""
    headline: ClassVar[dict[str, Any] | None] = None  # parameters of the cases that the front page leads with
    timeout = 300  # a first mx.compile on the CPU runs the C++ compiler many times

    workload: Callable[..., Any]

    @functools.cached_property
    def seed(self) -> int:
        """A new one for each pair, and the same on both sides. A case that reads it is judged over seeds."""
        return int(os.environ.get(SEED_VARIABLE, 0))

    @classmethod
    def _declare(cls, name: str, track: Callable[..., Any], **attributes: Any) -> None:
        if not hasattr(cls, "workload"):
            return
        check_version(cls)
        if any(type(value) not in (str, int) for values in cls.grid.values() for value in values):
            raise TypeError(f"{cls.__name__}.grid may hold only strings and integers")

        def method(self: Any, *_: Any) -> Any:
            return track(self)

        # asv reads these from the function, and copies them to benchmarks.json.
        method.__name__ = name
        vars(method).update(
            attributes,
            version=cls.version,
            params=[list(values) for values in cls.grid.values()],
            param_names=list(cls.grid),
            pretty_source=_source(cls),
            summary=(cls.__doc__ or "").strip().split("\n")[0],
            **{key: getattr(cls, key) for key in ("work_unit", "chart", "axis", "label", "headline")},
        )
        setattr(cls, name, method)

    def setup(self, *values: Any) -> None:
        self._cleanup = contextlib.ExitStack()
        params = dict(zip(self.grid, values, strict=True))
        try:
            _select_blas()
            self._select_backend(params)
            self.prepared = self.workload(**params)
        except BaseException as error:
            self.teardown()
            if isinstance(error, NotImplementedError) and not isinstance(error, Skip):
                raise RuntimeError("the workload is broken; asv would have skipped it") from error
            raise

    def teardown(self, *_: Any) -> None:
        vars(self).pop("prepared", None)
        self._cleanup.close()

    def _select_backend(self, params: dict[str, Any]) -> None:
        if "device" not in params:
            return
        import mlx.core as mx

        if params["device"] == "gpu" and not mx.metal.is_available():
            raise Skip("this machine has no Metal GPU")
        if params["device"] == "cpu" and params.get("form") == "fused" and not _machine.compiler():
            raise Skip("this machine has no C++ compiler")
        self._cleanup.enter_context(mx.stream({"cpu": mx.cpu, "gpu": mx.gpu}[params["device"]]))

    def require(self, feature: str) -> Any:
        """Import "module:name", or skip the case in a commit that does not have it yet."""
        module_name, _, name = feature.partition(":")
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise  # the feature is there, and its own import is broken
            module = None
        if module is None or (name and not hasattr(module, name)):
            raise MissingFeature(f"this commit has no {feature}")
        return getattr(module, name) if name else module

    def require_memory(self, size: int) -> None:
        """Skip the case unless `size` bytes are free."""
        import psutil

        if psutil.virtual_memory().available < size:
            raise Skip(f"this machine lacks the {bytes_text(size)} of free memory that the case needs")

    def env_factory(self, env: str, /, **kwargs: Any) -> Callable[..., Any]:
        """A function that makes `env`, named as for `rlperf env`, from the commit that is being measured."""
        checkout = os.path.join(os.environ.get("ASV_ENV_DIR", os.devnull), "project")
        folder = checkout if os.path.isdir(checkout) else os.environ.get("ASV_CONF_DIR", ".")
        return Target(env, kwargs, folder, prefer_installed=True, any_kind=True)

    def enter(self, context: contextlib.AbstractContextManager[T]) -> T:
        """Enter a context manager, and leave it when the case is over."""
        return self._cleanup.enter_context(context)


def _source(cls: type) -> str:
    import inspect

    try:
        return inspect.getsource(cls.workload)  # type: ignore[attr-defined]
    except (OSError, TypeError):
        return cls.__name__


@functools.cache
def _select_blas() -> None:
    # The plugin puts the BLAS in the series' name, so running on another would mix two in one.
    running, named = _blas.use_openblas(), os.environ.get(_blas.VARIABLE, "").strip().lower()
    if named and named != running:
        raise RuntimeError(f"this series is for the {named} BLAS, but {running} is loaded")


class Benchmark(_Tracked):
    """A timed benchmark; asv stores its seconds per `work_unit`.

    Define `workload(self, <one argument per key of grid>)`: build the inputs, and return one of
    `self.call(...)`, `self.step(env)` and the like.
    """

    # Whether random actions keep to the env's action mask. Unset, they do only if the env raises without.
    masks: ClassVar[bool | None] = None

    def __init_subclass__(cls) -> None:
        cls._declare("track_time", Benchmark._samples, unit="seconds", type="time", rounds=2)

    def _samples(self) -> dict[str, Any]:
        from rlperf.timing import measure
        from rlperf.timing.sampling import sample
        from rlperf.timing.statistics import block_means

        if self.prepared.unit != self.work_unit:
            raise ValueError(
                f"work_unit is {self.work_unit!r}, but the workload counts {self.prepared.unit!r}"
            )
        before = measure(reference_work, _REFERENCE_SECONDS)
        timed = sample(self.prepared, _ROUND_SECONDS)
        for caveat in getattr(self.prepared, "caveats", ()):
            warnings.warn(caveat, stacklevel=1)
        after = measure(reference_work, _REFERENCE_SECONDS)
        # asv takes a median. Over long blocks, that still counts the resets inside each.
        blocks = block_means(timed.samples, timed.counts, _SAMPLES_PER_ROUND)
        reference = (before.seconds + after.seconds) / 2
        return {"samples": blocks, "number": timed.count // len(blocks), "reference": reference}

    def call(self, fn: Callable[[], Any], units: int = 1) -> Workload:
        """`fn()`, which does `units` of `work_unit`. Its lazy results are finished on the clock."""
        from rlperf.timing.functions import Function

        return Function(fn, self.work_unit, units, find_stored=False)

    def step(self, env: Any, policy: Callable[..., Any] | None = None) -> Workload:
        """An env of any kind, resets included."""
        return _env_workloads().stepping(self._closing(env), policy=policy, masks=self.masks)

    def vector_step(
        self, envs: Any, policy: Callable[..., Any] | None = None, autoreset: Any = None
    ) -> Workload:
        return _env_workloads().VectorStep(self._closing(envs), 0, policy, self.masks, autoreset)

    def copies(self, make_env: Callable[[], Any], kind: str, count: int) -> Any:
        """A "sync" or "async" vector env, also of multi-agent envs and those that start processes."""
        return _env_workloads().copies(make_env, kind, count, self.masks is not False)

    def reset(self, env: Any) -> Workload:
        return _env_workloads().Reset(self._closing(env))

    def render(self, env: Any) -> Workload:
        return _env_workloads().Render(self._closing(env))

    def init(self, make_env: Callable[[], Any]) -> Workload:
        return _env_workloads().Init(make_env)

    def _closing(self, env: Any) -> Any:
        return self.enter(closing(env))


def _env_workloads() -> Any:
    return importlib.import_module("rlperf.timing.env_workloads")


class MemoryBenchmark(_Tracked):
    """A benchmark in bytes: `workload` returns a function of no arguments that measures them."""

    work_unit = "byte"

    def __init_subclass__(cls) -> None:
        cls._declare("track_bytes", lambda self: self.prepared(), unit="bytes", type="memory", rounds=1)
