// RUN: qopt %layers --target x86-avx512vnni -t llvm | filecheck %s --check-prefix=IR
// RUN: qopt %layers --target x86-avx512vnni -t asm | filecheck %s --check-prefix=ASM

// IR:        target triple = "x86_64
// IR-LABEL:  define internal void @dot_1(
// IR:        call <16 x i32> @llvm.x86.avx512.vpdpbusd.512(<16 x i32> {{.*}}, <64 x i8> {{.*}}, <64 x i8>

// ASM-LABEL: dot_1:
// ASM:       vpdpbusd %zmm
