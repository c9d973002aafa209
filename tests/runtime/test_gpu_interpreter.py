"""The PTX interpreter, on small kernels whose results and faults follow from NVIDIA's manual."""

import ast
from pathlib import Path

import numpy as np
import pytest

from qnnc.artifact.gpu_plan import Launch, Plan, View
from qnnc.runtime.emulation import ptx

# Each thread has its number in %r0, and its own words of the two buffers at %rd1 and %rd2, and of
# shared memory at %r1. Its neighbour's word of shared memory is at %r2. Its result is %r9.
KERNEL = """
.visible .entry k(.param .u64 .ptr .global .align 1 k_in, .param .u64 k_out)
{{
    .reg .pred %p<2>; .reg .b16 %rs<3>; .reg .b32 %r<20>; .reg .b64 %rd<4>;
    .shared .align 16 .b8 tile[1024];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %rd0, %r0, 4;
    ld.param.u64 %rd1, [k_in];  add.s64 %rd1, %rd1, %rd0;
    ld.param.u64 %rd2, [k_out]; add.s64 %rd2, %rd2, %rd0;
    mad.lo.u32 %r1, %r0, 4, tile;
    xor.b32 %r2, %r1, 4;
    {}
    st.global.b32 [%rd2], %r9;
    ret;
}}
"""
COPY = "cp.async.ca.shared.global [%r1], [%rd1], 4; cp.async.commit_group;"
WORDS = np.arange(100, 132, dtype=np.uint32)


def run(body, words=WORDS, conflicts=None):
    plan = Plan(32, (), KERNEL.format(body).encode())
    device, given = ptx.Interpreter(plan), words.view(np.uint8)
    device.bank_conflicts, output = 0, device.allocate(128)
    device.record([Launch("k", 1, (View(0, 0, len(given)), View(1, 0, 128)))], [given, output])()
    assert conflicts in (None, device.bank_conflicts)
    return output.view(np.uint32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("dp4a.u32.s32 %r9, 0xFF010203, 0x80FF0102, 5;", 255 * -128 - 1 + 2 + 6 + 5),
        ("dp4a.s32.u32 %r9, 0xFF010203, 0x80FF0102, 5;", -128 + 255 + 2 + 6 + 5),
        ("prmt.b32 %r9, 0x33228100, 0x77665544, 0x7914U;", 0x77FF8144),
        ("bfe.s32 %r9, 0x00F00, 8, 4;", -1),
        ("bfi.b32 %r9, 0xAB, -1, 8, 4;", 0xFFFFFBFF),
        ("shr.s32 %r9, -8, 40;", -1),
        ("shl.b32 %r9, 1, 32;", 0),
        ("shf.l.wrap.b32 %r9, 0x80000000, 1, 33;", 3),
        ("mul.hi.u32 %r9, -1, -1;", 0xFFFFFFFE),
        ("div.s32 %r9, -7, 2;", -3),
        ("rem.s32 %r9, -7, 2;", -1),
        ("mov.b16 %rs1, 0x180; cvt.s32.s8 %r9, %rs1;", -128),
        ("mov.b32 {%rs1, %rs2}, 0x12345678; mov.b32 %r9, {%rs2, %rs1};", 0x56781234),
        ("cvt.rni.s32.f32 %r9, 0f40200000;", 2),
        ("cvt.rzi.s32.f32 %r9, 0f7F800000;", 2**31 - 1),
        ("cvt.rzi.s32.f32 %r9, 0f7FC00000;", 0),
        ("max.f32 %r9, 0f7FC00000, 0f3F800000;", 0x3F800000),
        ("max.f32 %r9, 0f00000000, 0f80000000;", 0),
        ("setp.ne.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r9, 1, 2, %p1;", 2),
        ("setp.ltu.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r9, 1, 2, %p1;", 1),
        # (1 + 2^-12)^2 is a tie, which only an addend far below float64's last bit breaks.
        ("fma.rn.f32 %r9, 0f3F800800, 0f3F800800, 0f0D800000;", 0x3F801001),
    ],
)
def test_instruction(body, expected):
    assert (run(body) == expected % 2**32).all()


def test_threads_that_diverge_wait_for_each_other_at_a_barrier():
    body = """
        ld.global.b32 %r3, [%rd1]; setp.lt.u32 %p1, %r0, 5; @%p1 bra $late;
    $join:
        st.shared.b32 [%r1], %r3; bar.sync 0; ld.shared.b32 %r9, [%r2]; bra.uni $end;
    $late:
        add.s32 %r3, %r3, 1000; bra.uni $join;
    $end:
        @!%p1 neg.s32 %r9, %r9;
    """
    lanes = np.arange(32)
    passed = (WORDS + 1000 * (lanes < 5))[lanes ^ 1]
    np.testing.assert_array_equal(run(body).view(np.int32), np.where(lanes < 5, passed, -passed))


def test_one_load_may_read_several_arguments():
    body = """
        st.global.b32 [%rd2], 7; setp.lt.u32 %p1, %r0, 5;
        selp.b64 %rd3, %rd1, %rd2, %p1; ld.global.b32 %r9, [%rd3];
    """
    assert run(body).tolist() == [*WORDS[:5], *[7] * 27]


def test_an_asynchronous_copy_lands_and_fills_with_zeros():
    body = COPY.replace("4;", "4, 1;") + "cp.async.wait_group 0; bar.sync 0;"
    actual = run(body + "ld.shared.b32 %r9, [%r2];", WORDS + 0x500)
    np.testing.assert_array_equal(actual, WORDS[np.arange(32) ^ 1])


@pytest.mark.parametrize(("stride", "conflicts"), [(4, 0), (8, 16), (12, 0), (32, 28)])
def test_bank_conflicts_are_counted(stride, conflicts):
    run(f"mul.lo.u32 %r3, %r0, {stride}; st.shared.b32 [%r3], 0;", conflicts=conflicts)


def test_threads_that_skip_a_turn_wait_for_their_warp():
    """The upper half skips the first turn, and shares its banks with the lower in the second."""
    body = """
        mov.u32 %r3, 0; and.b32 %r4, %r0, 15; shr.u32 %r5, %r0, 4; mad.lo.u32 %r4, %r5, 32, %r4;
        shl.b32 %r4, %r4, 2; mov.u32 %r9, 0; bra START;
    END: add.u32 %r3, %r3, 1; setp.eq.u32 %p0, %r3, 2; @%p0 bra DONE;
    START: setp.lt.u32 %p1, %r3, %r5; @%p1 bra END;
        mad.lo.u32 %r6, %r3, 320, %r4; st.shared.b32 [%r6], 0; bra END;
    DONE:
    """
    run(body, conflicts=16)


@pytest.mark.parametrize("result", range(4))
def test_mma_takes_the_fragments_of_the_manual(result):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (16, 32)), random.integers(-128, 128, (32, 8))
    fragments, expected = np.zeros((6, 32, 4), np.uint8), []
    for lane in range(32):
        group, thread = lane >> 2, lane % 4
        for i in range(16):
            row = group if i < 4 or 8 <= i < 12 else group + 8
            fragments[i // 4, lane, i % 4] = a[row, thread * 4 + (i & 3) + 16 * (i >= 8)]
        for i in range(8):
            fragments[4 + i // 4, lane, i % 4] = (
                b[thread * 4 + (i & 3) + 16 * (i >= 4), group] % 256
            )
        expected.append((a @ b)[group + 8 * (result >= 2), thread * 2 + (result & 1)] + result)
    body = "".join(f"ld.global.b32 %r1{n}, [%rd1+{128 * n}];" for n in range(6))
    body += f"""mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {{%r16, %r17, %r18, %r19}},
        {{%r10, %r11, %r12, %r13}}, {{%r14, %r15}}, {{0, 1, 2, 3}};
        mov.b32 %r9, %r{16 + result};"""
    np.testing.assert_array_equal(run(body, fragments.ravel()).view(np.int32), expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sin.approx.f32 %r9, %r0;", "unknown instruction `sin.approx.f32"),
        ("add.f32 %r9, %r0, %r0;", "unknown instruction `add.f32"),
        ("ld.global.b32 %r9, [%rd1+4];", "out of bounds: 4 bytes at 128 of argument 0"),
        ("st.global.b32 [%rd2+-4], 0;", "out of bounds: 4 bytes at -4 of argument 1"),
        ("st.shared.b32 [%r1+900], 0;", "out of bounds: 4 bytes at 1024 of shared memory"),
        ("ld.global.u16 %r9, [%rd1+1];", "misaligned"),
        ("st.shared.v2.b32 [%r1], {0, 0};", "misaligned"),
        ("ld.shared.b32 %r9, [%r1];", "read shared memory that nothing has written"),
        ("st.shared.b32 [tile], %r0;", "wrote a word that another wrote"),
        ("st.shared.b32 [%r1], 0; ld.shared.b32 %r9, [%r2];", "read a word that another wrote"),
        (
            "st.shared.b32 [%r1], 0; bar.sync 0; ld.shared.b32 %r9, [%r2]; st.shared.b32 [%r1], 1;",
            "wrote a word that another read",
        ),
        (COPY + "bar.sync 0; ld.shared.b32 %r9, [%r2];", "before its cp.async is awaited"),
        (COPY + "cp.async.wait_group 1; ld.shared.b32 %r9, [%r1];", "before its cp.async"),
        (COPY + "cp.async.wait_group 0; ld.shared.b32 %r9, [%r2];", "that another wrote"),
        ("setp.lt.u32 %p1, %r0, 5; @%p1 bra $on; bar.sync 0; $on:", "only some threads of a block"),
        (
            "setp.lt.u32 %p1, %r0, 8; @%p1 ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r9}, [tile];",
            "only some threads of a warp",
        ),
    ],
)
def test_fault(body, message):
    with pytest.raises(ptx.PtxError, match=message):
        run(body)


def test_it_imports_nothing_from_the_code_generator():
    trees = [ast.parse(path.read_text()) for path in Path(ptx.__file__).parent.glob("*.py")]
    nodes = (node for tree in trees for node in ast.walk(tree))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    own = {name for name in modules if name.startswith("qnnc")}
    allowed = ptx.__name__, "qnnc.runtime.gpu.device", "qnnc.artifact.gpu_plan", "qnnc.errors"
    allowed += ("qnnc.runtime.emulation.host_memory",)
    assert own and all(name.startswith(allowed) for name in own)


@pytest.mark.parametrize(
    "stride, used, moved", [(4, 128, 128), (0, 4, 32), (8, 128, 256), (64, 128, 1024)]
)
def test_a_warp_moves_whole_sectors(stride, used, moved):
    """Besides the 128 bytes of its results."""
    body = f"ld.param.u64 %rd3, [k_in]; mad.wide.u32 %rd3, %r0, {stride}, %rd3;"
    device = ptx.Interpreter(
        Plan(32, (), KERNEL.format(body + "ld.global.b32 %r9, [%rd3];").encode())
    )
    device.traffic, buffers = {}, [device.allocate(2048), device.allocate(128)]
    device.record([Launch("k", 1, (View(0, 0, 2048), View(1, 0, 128)))], buffers)()
    assert vars(device.traffic["k"]) == {"used": used + 128, "moved": moved + 128}
