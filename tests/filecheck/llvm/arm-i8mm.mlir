// RUN: qopt %layers --target arm-i8mm -t llvm | filecheck %s --check-prefix=IR
// RUN: qopt %layers --target arm-i8mm -t asm | filecheck %s --check-prefix=ASM

// IR:        target triple = "{{aarch64|arm64}}
// IR-LABEL:  define internal void @dot_1(
// IR:        call <4 x i32> @llvm.aarch64.neon.usmmla(<4 x i32> {{.*}}, <16 x i8> {{.*}}, <16 x i8>

// ASM-LABEL: dot_1:
// ASM:       usmmla v{{[0-9]+}}.4s
