"""The options of a session and of a run. docs/onnx-runtime.md says what each one does here."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from qnnc.errors import QnncError


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_global_threads = 0


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For the sessions that turn `use_per_session_threads` off."""
    global _global_threads
    _global_threads = intra_op_num_threads


def refuse(option: str, remedy: str) -> NoReturn:
    raise QnncError(f"qnnc.ort cannot honour {option}; {remedy}")


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    # A session refuses these, unless they stay as they are.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These have no meaning here.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"

    config_entries: dict[str, str] = field(default_factory=dict, init=False)
    sizes_by_name: dict[str, int] = field(default_factory=dict, init=False)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.config_entries, key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.sizes_by_name[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        self.sizes_by_denotation[denotation.lower()] = value

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str) -> NoReturn:
        refuse("a library of custom ops", "cut the graph before them, with qnnc.compile's outputs=")

    def add_initializer(self, *arguments: Any) -> NoReturn:
        refuse("initializers from memory", "put them in the model, whose weights are packed")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def check(self) -> None:
        if self.enable_profiling:
            refuse("enable_profiling", "`qnnc bench MODEL --profile` times each layer")
        if self.optimized_model_filepath:
            refuse("optimized_model_filepath", "`qnnc compile MODEL -o OUT.qnnc` saves a model")

    @property
    def threads(self) -> int | None:
        """As `qnnc.compile` takes them."""
        count = self.intra_op_num_threads if self.use_per_session_threads else _global_threads
        return count if count > 0 else None

    @property
    def may_fall_back(self) -> bool:
        return self.config_entries.get("session.disable_cpu_ep_fallback") != "1"


@dataclass(slots=True, eq=False)
class RunOptions:
    terminate: bool = False

    # These have no meaning here.
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    config_entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self.config_entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse("a LoRA adapter", "merge it into the model's weights")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")  # as ONNX Runtime's callers expect
    return entries[key]
