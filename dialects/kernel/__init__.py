"""The `kernel` dialect: what the stages below linalg need and xDSL lacks."""

from xdsl.ir import Dialect

from qnnc.dialects.kernel.block import BlockOp
from qnnc.dialects.kernel.completions import AddOutliersOp, RemoveExcessOp
from qnnc.dialects.kernel.completions import CompletionOp as CompletionOp
from qnnc.dialects.kernel.contract import ContractOp
from qnnc.dialects.kernel.dot import DotOp
from qnnc.dialects.kernel.gpu import (
    AwaitCopiesOp,
    CommitCopiesOp,
    CopyAsyncOp,
    DotWordsOp,
    FenceOp,
    LoadMatricesOp,
)
from qnnc.dialects.kernel.launch import LaunchOp
from qnnc.dialects.kernel.pack import PackOp
from qnnc.dialects.kernel.prefetch import PrefetchOp
from qnnc.dialects.kernel.shuffle_bytes import ShuffleBytesOp
from qnnc.dialects.kernel.vectors import CastOp, CompareOp, ExtractElementOp, SelectOp

_ON_ANY_TARGET = (
    AddOutliersOp,
    BlockOp,
    CastOp,
    CompareOp,
    ContractOp,
    DotOp,
    ExtractElementOp,
    LaunchOp,
    PackOp,
    PrefetchOp,
    RemoveExcessOp,
    SelectOp,
    ShuffleBytesOp,
)
_ON_GPUS = (AwaitCopiesOp, CommitCopiesOp, CopyAsyncOp, DotWordsOp, FenceOp, LoadMatricesOp)

KERNEL = Dialect("kernel", [*_ON_ANY_TARGET, *_ON_GPUS])
