// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s
// RUN: qopt %s --target arm-neon --stop-after loops | filecheck %s --check-prefix=ARM

// The counts are too few to need a clamp in floats. Packs saturate them, and a shuffle sorts them.
// CHECK-NOT:     kernel.select
// CHECK-COUNT-2: kernel.pack "vpackssdw" {{.*}} : vector<8xi32> to vector<16xi16>
// CHECK-NEXT:    kernel.pack "vpackuswb" {{.*}} : vector<16xi16> to vector<32xi8>
// CHECK:         vector.shuffle {{.*}} [0, 4, 1, 5]

// ARM-NOT:       kernel.pack
// ARM:           arith.maxsi
// ARM-NEXT:      arith.minsi
// ARM-NEXT:      kernel.cast "trunc"
builtin.module attributes {qnnc.stage = "qnn", qnnc.inputs = ["x"], qnnc.outputs = ["output"]} {
  func.func @main(%0: tensor<64xi16>) -> tensor<64xui8> {
    %1 = arith.constant dense<0> : tensor<i16>
    %2 = arith.constant dense<5.000000e-01> : tensor<f32>
    %3 = arith.constant dense<3> : tensor<ui8>
    %4 = arith.constant dense<1.000000e+00> : tensor<f32>
    %5 = qnn.requantize %0 from(%2, %1) to(%4, %3) : (tensor<64xi16>, tensor<f32>, tensor<i16>, tensor<f32>, tensor<ui8>) -> tensor<64xui8>
    func.return %5 : tensor<64xui8>
  }
}
