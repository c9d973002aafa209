"""The passes that `qopt` can name: qnnc's, xDSL's, and those of the files that it loads."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

from xdsl.context import Context
from xdsl.ir import Dialect
from xdsl.passes import ModulePass, PassPipeline, get_pass_option_infos
from xdsl.universe import Universe
from xdsl.utils.exceptions import ArgSpecParseError

from qnnc.errors import QnncError
from qnnc.runtime.files import read_bytes
from qnnc.tools.universe import UNIVERSE

Pass = type[ModulePass]


class Registry:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._loaded: dict[str, dict[str, Pass]] = {}
        """By file, and by name."""
        self._getters: dict[str, Callable[[], Pass]] = Universe.get_multiverse().all_passes

    def load(self, path: str) -> None:
        """Run a Python file, and take the passes and dialects that it defines or imports."""
        if path in self._loaded:
            return
        members = list(vars(_run_file(path)).values())
        dialects = [each for each in members if isinstance(each, Dialect)]
        for dialect in dialects:
            if dialect.name not in self._context.registered_dialect_names:
                self._context.load_dialect(dialect)
        passes = self._loaded[path] = {}
        for kind in filter(_is_pass, members):
            if not isinstance(name := getattr(kind, "name", None), str):
                raise QnncError(f'{path}: the pass {kind.__name__} needs a name = "..."')
            if name not in self._getters:
                passes[name], self._getters[name] = kind, lambda kind=kind: kind
            elif self._getters[name]() is not kind:
                raise QnncError(f"{path}: there is already a pass called {name}")
        if not passes and not dialects:
            raise QnncError(f"{path} defines no pass: a subclass of ModulePass with name and apply")

    def parse(self, spec: str) -> Sequence[ModulePass]:
        try:
            return PassPipeline.parse_spec(self._getters, spec).passes if spec else ()
        except (ValueError, ArgSpecParseError) as error:
            raise QnncError(f"cannot read the passes: {error}; see --list-passes") from None

    def is_loaded(self, given: ModulePass) -> bool:
        return any(given.name in passes for passes in self._loaded.values())

    def listing(self) -> Iterator[str]:
        """xDSL's passes are only named, because describing them would import them all."""
        groups = {"qnnc": {name: get() for name, get in UNIVERSE.all_passes.items()}} | self._loaded
        for origin, passes in groups.items():
            yield f"{origin}:"
            for kind in passes.values():
                summary = documentation(kind).partition("\n")[0]
                yield f"  {usage(kind)}" + (f"\n      {summary}" if summary else "")
        yield "xDSL:"
        others = set(self._getters).difference(*groups.values())
        yield from (f"  {name}" for name in sorted(others))


def usage(kind: Pass) -> str:
    options = " ".join(f"{option.name}=" for option in get_pass_option_infos(kind))
    return f"{kind.name}{{{options}}}" if options else kind.name


def documentation(kind: Pass) -> str:
    """A dataclass without a docstring is given its signature as one."""
    text = inspect.cleandoc(kind.__doc__ or "")
    return "" if text.startswith(f"{kind.__name__}(") else text


def _is_pass(member: object) -> bool:
    is_subclass = isinstance(member, type) and issubclass(member, ModulePass)
    return is_subclass and not inspect.isabstract(member)


def _run_file(path: str) -> ModuleType:
    """As Python runs a script, so it may import its neighbours; but it is not `__main__`."""
    source, location = read_bytes(path), Path(path).resolve()
    module = ModuleType(f"qopt_loaded_{len(sys.modules)}_{location.stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    sys.path.append(str(location.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        place = f"{path}:{lines[-1]}" if lines else path
        raise QnncError(f"cannot load {place}: {type(error).__name__}: {error}") from None
    return module
