// RUN: %plain --stop-after loops | qopt -p convert-loops-to-llvm | filecheck %s --check-prefix=DIALECT
// RUN: %plain -t llvm | filecheck %s --check-prefix=IR
// RUN: %plain -t asm | filecheck %s --check-prefix=ASM

// DIALECT:       qnnc.stage = "llvm"{{.*}} qnnc.instruction = "vpmaddwd"
// DIALECT-LABEL: llvm.func internal @dot_1(
// DIALECT:       llvm.call_intrinsic "llvm.x86.avx2.pmadd.wd"
// DIALECT-LABEL: llvm.func @qnnc_run(
// DIALECT:       llvm.call @qnnc_launch

// IR:            target triple = "x86_64
// IR-LABEL:      define internal void @dot_1(ptr noalias
// IR:            phi <8 x i32>
// IR:            load <16 x i16>, ptr {{.*}}, align 2
// IR-COUNT-12:   call <8 x i32> @llvm.x86.avx2.pmadd.wd(<16 x i16> {{.*}}, <16 x i16> {{.*}})
// IR-LABEL:      define i32 @qnnc_run(
// IR:            call void @qnnc_launch(ptr {{.*}}, ptr @dot_1.task,

// The inner loop touches no stack, and nothing saturates or fuses a rounding away.
// ASM-LABEL:     dot_1:
// ASM:           vpmaddwd
// ASM-NOT:       (%rsp)
// ASM:           vpmaddwd {{.*}}%ymm
// ASM-NOT:       (%rsp)
// ASM:           jne
// ASM-NOT:       {{vpmaddubsw|vfmadd}}
