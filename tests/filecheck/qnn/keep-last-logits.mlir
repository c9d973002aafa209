// RUN: qopt %s --split-input-file --verify-diagnostics -p keep-last-logits | filecheck %s

// The scale comes from all the tokens, so the slice follows the quantize.
// CHECK-LABEL: -> tensor<?x1x3xf32, ["batch"]> {
// CHECK:       qnn.dynamic_quantize %x
// CHECK:       nn.slice {{.*}} where ["tokens - 1"]
// CHECK:       qnn.dense {{.*}} -> tensor<?x3xi32, ["batch"]>
// CHECK-NOT:   "tokens"
// CHECK:       return
!rows = tensor<?x4xf32, ["batch * tokens"]>
!stored = tensor<?x4xui8, ["batch * tokens"]>
!sums = tensor<?x3xi32, ["batch * tokens"]>
!real = tensor<?x3xf32, ["batch * tokens"]>
!states = tensor<?x?x4xf32, ["batch", "tokens"]>
!logits = tensor<?x?x3xf32, ["batch", "tokens"]>
builtin.module attributes {qnnc.outputs = ["logits"]} {
  func.func @main(%states: !states) -> !logits {
    %weights = arith.constant dense<1> : tensor<3x4xi8>
    %none = arith.constant dense<0> : tensor<i8>
    %x = nn.reshape %states to [-1, 4] : (!states) -> !rows
    %q, %scale, %zero = qnn.dynamic_quantize %x : (!rows) -> (!stored, tensor<f32>, tensor<ui8>)
    %sums = qnn.dense %q zero_point %zero, %weights zero_point %none
      : (!stored, tensor<ui8>, tensor<3x4xi8>, tensor<i8>) -> !sums
    %real = nn.cast %sums : (!sums) -> !real
    %scaled = nn.mul %real, %scale : (!real, tensor<f32>) -> !real
    %logits = nn.reshape %scaled to [-1, -1, 3] : (!real) -> !logits
    return %logits : !logits
  }
}

// -----

// Each branch gives its last token. One of them mixes the tokens first.
// CHECK-LABEL: nn.if {{.*}} -> tensor<1x1x3xf32> {
// CHECK:         nn.slice
// CHECK-NEXT:    nn.tanh {{.*}} -> tensor<1x1x3xf32>
// CHECK:       } else {
// CHECK-NEXT:    nn.softmax %x
// CHECK-NEXT:    nn.slice
!logits = tensor<1x?x3xf32, ["tokens"]>
builtin.module attributes {qnnc.outputs = ["logits"]} {
  func.func @main(%x: !logits, %flag: tensor<i1>) -> !logits {
    %logits = nn.if %flag : (tensor<i1>) -> !logits {
      %capped = nn.tanh %x : (!logits) -> !logits
      nn.yield %capped : !logits
    } else {
      %mixed = nn.softmax %x over 1 : (!logits) -> !logits
      nn.yield %mixed : !logits
    }
    return %logits : !logits
  }
}

// -----

// expected-error {{must have 'logits', with 3 axes}}
// CHECK: must have 'logits'
func.func @main(%x: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  return %x : tensor<1x2x3xf32>
}
