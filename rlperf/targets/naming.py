"""From what a user typed to an env: an id, `module:Id`, `module:factory` or `file.py[:name]`."""

import contextlib
import difflib
import functools
import importlib
import importlib.util
import inspect
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .kinds import Kind, is_env, kind_of

_ATARI = re.compile(r"^ALE/|(NoFrameskip|Deterministic)-v\d$")
_REGISTERED: dict[Any, list[str]] = {}  # the ids that importing each module added
_COUNT_NAMES = ("num_envs", "n_envs")


class TargetError(ValueError):
    explains_itself = True


@dataclass(frozen=True)
class Target:
    """Plain values only, so that a spawned worker can find the env again, and register it there."""

    text: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    folder: str = "."  # where its files and modules are
    prefer_installed: bool = False
    any_kind: bool = False  # or only a single Gymnasium env

    def __call__(self, **extra: Any) -> Any:
        import gymnasium as gym

        found, kwargs = self._resolved(), self.kwargs | extra
        try:
            if not isinstance(found, str):
                count = self._count_parameter()
                needed = {count.name: 1} if count and count.default is count.empty else {}
                env = found(**needed | kwargs)
            elif gym.spec(found).entry_point is None:
                env = gym.make_vec(found, vectorization_mode="vector_entry_point", **kwargs)
            else:
                env = gym.make(found, **kwargs)
        except gym.error.DependencyNotInstalled as error:
            raise TargetError(str(error)) from None
        if not is_env(env):
            raise TargetError(f"{self.text} made a {type(env).__name__}, not an env with step and reset")
        if not self.any_kind and (kind_of(env) is not Kind.SINGLE or not isinstance(env, gym.Env)):
            with closing(env):
                raise TargetError(f"{self.text} made a {type(env).__name__}, not a single gymnasium.Env")
        return env

    def count_keyword(self) -> str | None:
        """The argument that sets how many sub-envs it has."""
        spec = self.spec()
        if spec and spec.entry_point is None:
            return "num_envs"
        parameter = self._count_parameter()
        return parameter.name if parameter else next((n for n in _COUNT_NAMES if n in self.kwargs), None)

    def _count_parameter(self) -> inspect.Parameter | None:
        from gymnasium.envs.registration import load_env_creator

        maker = spec.entry_point if (spec := self.spec()) else self._resolved()
        try:
            parameters = inspect.signature(
                load_env_creator(maker) if isinstance(maker, str) else maker
            ).parameters
        except ValueError:  # a native class
            return None
        return next((parameters[name] for name in _COUNT_NAMES if name in parameters), None)

    def render_options(self) -> dict[str, str]:
        """What to pass for an env that draws without a screen."""
        with closing(self()) as env:
            if getattr(env, "render_mode", None) is not None:
                return {}
            for mode in ("rgb_array", "ansi"):
                if mode in (getattr(env, "metadata", None) or {}).get("render_modes", ()):
                    return {"render_mode": mode}
        raise TargetError("it has no rgb_array or ansi mode")

    def spec(self) -> Any:
        """Gymnasium's entry for it; None for a factory."""
        import gymnasium as gym

        found = self._resolved()
        return gym.spec(found) if isinstance(found, str) else None

    def _resolved(self) -> Any:
        return _resolve(self.text.strip(), self.folder, self.prefer_installed)


def use_device(device: str | None) -> None:
    """As MLX's default, for the envs that are made from now on."""
    if device:
        import mlx.core as mx

        if device == "gpu" and not mx.is_available(mx.gpu):
            raise TargetError("this machine has no GPU that MLX can use; use --device cpu")
        mx.set_default_device(getattr(mx, device))


def closing(env: Any) -> contextlib.AbstractContextManager[Any]:
    return contextlib.closing(env) if hasattr(env, "close") else contextlib.nullcontext(env)


def _add_to_path(folder: Path, last: bool) -> None:
    if folder.is_dir() and str(folder) not in sys.path:
        sys.path.insert(len(sys.path) if last else 0, str(folder))


def _import_file(path: Path, root: Path, prefer_installed: bool) -> Any:
    if not path.is_file():
        raise TargetError(f"there is no file {path.name} in {path.parent}")
    # Inside a package, the file needs its dotted name for its relative imports.
    top, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (top / "__init__.py").is_file() and top != root:
        top, parts = top.parent, [top.name, *parts]
    _add_to_path(top, prefer_installed)
    if top != path.parent:
        return importlib.import_module(".".join(parts))
    if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
        return sys.modules[path.stem]  # an env and its policy may share a file
    taken = "." in path.stem or path.stem in sys.modules
    spec: Any = importlib.util.spec_from_file_location("_rlperf_env_file" if taken else path.stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_env_class(cls: type) -> bool:
    libraries = {base.__module__.partition(".")[0] for base in cls.__mro__}
    return hasattr(cls, "step") and bool(libraries & {"gymnasium", "gym", "pettingzoo", "stable_baselines3"})


def _is_wrapper(cls: type) -> bool:
    return any(base.__name__.endswith("Wrapper") for base in cls.__mro__[1:])


def _only_env(module: Any, registered: list[str], text: str) -> Any:
    classes = [
        name
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__ and _is_env_class(value)
    ]
    unwrapped = [name for name in classes if not _is_wrapper(getattr(module, name))]
    # `env` is what PettingZoo's modules call their factory.
    factories = [name for name in ("make_env", "env") if callable(getattr(module, name, None))]
    names = factories[:1] or registered or unwrapped or classes
    if len(names) != 1:
        raise TargetError(f"say which env, as in {text}:NAME; it has {', '.join(names) or 'none'}")
    return getattr(module, names[0], names[0])


def _import(source: str, root: Path, prefer_installed: bool) -> Any:
    try:
        if source.endswith(".py"):
            return _import_file(root / Path(source).expanduser(), root, prefer_installed)
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in sys.modules:
            raise  # a part of a package is missing, which no install brings
        raise TargetError(
            f"{source} needs the module {error.name}: install it, or run from its folder"
        ) from None


def _search_in(folder: str, prefer_installed: bool) -> Path:
    root = Path(folder).resolve()
    for place in (root / "src", root):
        _add_to_path(place, prefer_installed)
    return root


def load(text: str, default_name: str, prefer_installed: bool = False) -> Any:
    """What `file.py:name` or `module:name` names."""
    text = text.strip()
    source, _, name = text.rpartition(":") if ":" in text else (text, "", default_name)
    module = _import(source, _search_in(".", prefer_installed), prefer_installed)
    if not hasattr(module, name):
        raise TargetError(f"{source} has no {name!r}; name it as in {source}:NAME")
    return getattr(module, name)


def _is_dotted_module(name: str) -> bool:
    import gymnasium as gym

    parts = name.split(".")
    return len(parts) > 1 and all(map(str.isidentifier, parts)) and name not in gym.registry


@functools.cache
def _resolve(text: str, folder: str, prefer_installed: bool) -> Any:
    import gymnasium as gym

    root = _search_in(folder, prefer_installed)
    source, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    if not source and not _is_dotted_module(name):
        return _registered(name)
    source, name = (source, name) if source else (name, "")
    before = set(gym.registry)
    module = _import(source, root, prefer_installed)
    if not name:
        return _only_env(module, _REGISTERED.setdefault(module, sorted(set(gym.registry) - before)), text)
    if callable(getattr(module, name, None)):
        return getattr(module, name)
    return _registered(name, module)


def _registered(name: str, module: Any = None) -> str:
    import gymnasium as gym

    if name not in gym.registry:
        with contextlib.suppress(ImportError):
            importlib.import_module("ale_py")  # registers the Atari games
    if name in gym.registry:
        return name
    if versions := [spec for key, spec in gym.registry.items() if key == f"{name}-v{spec.version}"]:
        return max(versions, key=lambda spec: spec.version or 0).id
    if _ATARI.search(name) and "ale_py" not in sys.modules:
        raise TargetError('Atari is not installed; run `pip install "gymnasium[atari]"`')
    other_names = [key for key, value in vars(module).items() if callable(value)] if module else []
    known = {key.lower(): key for key in [*gym.registry, *other_names]}
    near = ", ".join(known[key] for key in difflib.get_close_matches(name.lower(), known, 3))
    advice = f"did you mean {near}?" if near else "for one of your own, use module:Id or file.py:factory"
    if module:
        cause = (
            f"importing {module.__name__} does not register it with Gymnasium {gym.__version__}. If it was "
            "written for one before 1.0, which loaded plugins by itself, or for gym, it needs that version"
        )
        advice = f"{advice} If not, {cause}" if near else cause
    raise TargetError(f"no env is called {name!r}; {advice}")
