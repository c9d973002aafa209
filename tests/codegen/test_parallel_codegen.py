"""LLVM on several threads, and what a compile leaves behind in its process."""

import gc
import sys
import threading
import weakref

import pytest
from fresh_python import run_python
from support import DIGITS

import qnnc
from qnnc import compiler
from qnnc.codegen.llvm_ir import Part, to_llvm_parts
from qnnc.codegen.machine_code import to_objects
from qnnc.codegen.targets import find_target
from qnnc.codegen.workers import in_parallel

HOST = find_target("host")


def unheard(done, total):
    pass


def test_objects_do_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr("qnnc.codegen.llvm_ir._PART_CHARACTERS", 1)
    compiler.lower(program := compiler.rewritten_program(DIGITS), HOST, None)
    parts = list(to_llvm_parts(program.module, HOST))
    assert len(parts) > 4
    assert len({to_objects(parts, HOST, threads, unheard) for threads in (1, 2, 16)}) == 1


def test_kernels_that_are_streamed_give_the_objects_of_whole_passes():
    compiler.lower(program := compiler.rewritten_program(DIGITS), HOST, None)
    assert qnnc.compile(DIGITS).artifact.objects == compiler.assemble(program, HOST).objects


def test_the_first_bad_part_is_the_error():
    parts = ["", "define void @f() { call void @first() ret void }", "second"]
    with pytest.raises(qnnc.ModelError, match=r"(?s)LLVM refuses the module.*@first"):
        to_objects([Part(text, is_plan=False) for text in parts], HOST, 3, unheard)


def test_jobs_run_together_and_keep_their_order():
    together = threading.Barrier(3, timeout=60)
    jobs = [lambda number=number: (together.wait(), number)[1] for number in range(6)]
    assert in_parallel(jobs, 3, unheard) == list(range(6))


def test_threads_switch_often_only_while_jobs_run():
    usual = sys.getswitchinterval()
    (during,) = in_parallel([sys.getswitchinterval], 1)
    with pytest.raises(ZeroDivisionError):
        in_parallel([lambda: in_parallel([lambda: 1 / 0], 1)], 1)
    assert during < usual == sys.getswitchinterval()


def test_ctrl_c_drops_the_jobs_that_have_not_started():
    started, release, done = threading.Event(), threading.Event(), []

    def first():
        done.append(threading.current_thread())
        started.set()
        release.wait()

    def interrupt(*counts):
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_parallel([first, lambda: done.append("second")], 1, interrupt)
    release.set()
    done[0].join()
    assert len(done) == 1


def test_compiling_needs_no_threads(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert qnnc.compile(DIGITS).artifact.objects


def test_the_youngest_collection_frees_the_ir(monkeypatch):
    modules, assemble = [], compiler.assemble

    def noting(program, *rest):
        modules.append(weakref.ref(program.module))
        return assemble(program, *rest)

    monkeypatch.setattr(compiler, "assemble", noting)
    model = qnnc.compile(DIGITS)
    assert gc.isenabled()
    gc.collect(0)
    assert model.outputs and modules[0]() is None


def test_a_compile_for_a_cpu_imports_no_gpus_or_emulators():
    script = "import sys, qnnc; qnnc.compile(sys.argv[1]); print(*sys.modules)"
    imported = set(run_python(script, DIGITS).split())
    assert not imported & {"qnnc.runtime.gpu", "qnnc.runtime.emulation", "qnnc.codegen.gpu.wgsl"}
