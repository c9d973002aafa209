"""Vulkan on Mesa's driver for the CPU.

Once a thread has taken 65,535 turns of its loops in all, lavapipe leaves each loop after one turn,
and says nothing. So every kernel gets a last loop of two turns, which raises a flag if it is cut.
"""

from collections.abc import Callable, Sequence
from typing import Any

from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.errors import TargetError
from qnnc.runtime.gpu.device import Buffer
from qnnc.runtime.gpu.vulkan import VulkanDevice, open_adapter

LOOP_WAS_CUT = "lavapipe stops a thread after 65,535 turns of its loops, and a kernel needs more"

# The flag is a texture, because a kernel may need all the buffers that can be bound.
_BINDING = 999
_TEXEL = (1, 1, 1)
_FLAG = f"@group(0) @binding({_BINDING}) var was_cut: texture_storage_2d<r32uint, write>;\n"
_LAST_LOOP = """
  var turns = 0u;
  while turns < 2u + block.z { turns += 1u; }  // the driver cannot tell that block.z is 0
  if turns < 2u { textureStore(was_cut, vec2(0u), vec4(1u)); }
}
"""


class Lavapipe(VulkanDevice):
    def __init__(self, plan: Plan, adapter: Any) -> None:
        self._flag = open_adapter(adapter).create_texture(
            size=_TEXEL, format="r32uint", usage="STORAGE_BINDING | COPY_SRC | COPY_DST"
        )
        super().__init__(plan, adapter)

    def _compile(self, name: str, code: str, arguments: int) -> tuple[Any, Any]:
        return super()._compile(name, _FLAG + code.rpartition("}")[0] + _LAST_LOOP, arguments)

    def _layout(self, arguments: int) -> list[dict[str, Any]]:
        texture = {"access": "write-only", "format": "r32uint"}
        flag = {"binding": _BINDING, "visibility": "COMPUTE", "storage_texture": texture}
        return [*super()._layout(arguments), flag]

    def _entries(self, resources: list[Any]) -> list[dict[str, Any]]:
        flag = {"binding": _BINDING, "resource": self._flag.create_view()}
        return [*super()._entries(resources), flag]

    def record(self, launches: Sequence[Launch], buffers: Sequence[Buffer]) -> Callable[[], None]:
        replay, queue = super().record(launches, buffers), self._device.queue
        flag, layout = {"texture": self._flag}, {"bytes_per_row": 4}

        def replay_and_check() -> None:
            queue.write_texture(flag, bytes(4), layout, _TEXEL)
            replay()
            if any(queue.read_texture(flag, layout, _TEXEL)):
                raise TargetError(f"{LOOP_WAS_CUT}; emulate a CUDA target, or use a GPU")

        return replay_and_check
