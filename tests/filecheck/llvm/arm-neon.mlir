// RUN: qopt %layers --target arm-neon -t llvm | filecheck %s --check-prefix=IR
// RUN: qopt %layers --target arm-neon -t asm | filecheck %s --check-prefix=ASM

// IR:        target triple = "{{aarch64|arm64}}
// IR-LABEL:  define internal void @dot_1(
// IR:        call <4 x i32> @llvm.aarch64.neon.saddlp(<8 x i16>

// ASM-LABEL: dot_1:
// ASM:       smull v{{[0-9]+}}.8h
// ASM:       sadalp v{{[0-9]+}}.4s
