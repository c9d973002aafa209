// RUN: qopt %layers --target x86-avxvnni -t llvm | filecheck %s --check-prefix=IR
// RUN: qopt %layers --target x86-avxvnni -t asm | filecheck %s --check-prefix=ASM

// IR:        target triple = "x86_64
// IR-LABEL:  define internal void @dot_1(
// IR:        call <8 x i32> @llvm.x86.avx512.vpdpbusd.256(<8 x i32> {{.*}}, <32 x i8> {{.*}}, <32 x i8>

// ASM-LABEL: dot_1:
// ASM:       {vex} vpdpbusd %ymm
