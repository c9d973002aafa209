// RUN: qopt %layers --target arm-dotprod -t llvm | filecheck %s --check-prefix=IR
// RUN: qopt %layers --target arm-dotprod -t asm | filecheck %s --check-prefix=ASM

// IR:        target triple = "{{aarch64|arm64}}
// IR-LABEL:  define internal void @dot_1(
// IR:        call <4 x i32> @llvm.aarch64.neon.sdot(<4 x i32> {{.*}}, <16 x i8> {{.*}}, <16 x i8>

// ASM-LABEL: dot_1:
// ASM:       sdot v{{.*}}.4b[3]
