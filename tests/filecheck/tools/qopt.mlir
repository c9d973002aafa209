// RUN: qopt %layers --elide-constants 100 | filecheck %s --check-prefix=ELIDED
// ELIDED: %z = arith.constant dense<3> : tensor<ui8>
// ELIDED: %w0 = arith.constant dense_resource<__elided__> : tensor<16x16x3x3xi8>

// RUN: qopt %layers --stop-after qnn --print-between-passes --time-passes -o %t 2>&1 | filecheck %s --check-prefix=TRACE
// TRACE:      {{[0-9.]+}} s  fold-constants
// TRACE-NEXT: // IR after fold-constants
// TRACE:      {{[0-9.]+}} s  fake-quantization-to-integer

// RUN: not qopt %layers -p no-such-pass 2>&1 | filecheck %s --check-prefix=UNKNOWN
// UNKNOWN: qopt: error: {{.*}}no-such-pass

// RUN: not qopt %layers -p tile-to-loops 2>&1 | filecheck %s --check-prefix=STAGE
// STAGE: qopt: error: tile-to-loops works on the linalg stage, but the module is at the qnn stage

// RUN: qopt %layers --target generic --stop-after linalg | not qopt --target x86-avx2 -t asm 2>&1 | filecheck %s --check-prefix=TARGET
// TARGET: qopt: error: this module is already lowered for generic, and cannot become x86-avx2

// An expectation that is not met is a failure.
// RUN: not qopt %s --verify-diagnostics 2>&1 | filecheck %s --check-prefix=UNMET
// UNMET: expected the error 'trouble', but got none
// expected-error {{trouble}}
