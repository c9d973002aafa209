// RUN: qopt %layers --target hexagon-hvx -t llvm | filecheck %s --check-prefix=IR
// RUN: qopt %layers --target hexagon-hvx -t asm | filecheck %s --check-prefix=ASM

// IR:        target triple = "hexagon
// IR-LABEL:  define internal void @dot_1(
// IR:        call <32 x i32> @llvm.hexagon.V6.vrmpybusv.acc.128B(<32 x i32>

// ASM-LABEL: dot_1:
// ASM:       .w += vrmpy(v{{[0-9]+}}.ub,v{{[0-9]+}}.b)
