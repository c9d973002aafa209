// RUN: %roundtrip

// CHECK-LABEL: @small_floats(
// CHECK-NEXT: nn.encode %x to "e4m3fn" saturate : (tensor<4xf32>) -> tensor<4xui8>
// CHECK-NEXT: nn.encode %x to "bf16" : (tensor<4xf32>) -> tensor<4xui16>
// CHECK-NEXT: nn.decode %bytes from "e8m0fnu" : (tensor<4xui8>) -> tensor<4xf32>
// CHECK-NEXT: nn.decode %halves from "bf16" lazy : (tensor<4xui16>) -> tensor<4xf32>
func.func @small_floats(%x: tensor<4xf32>) {
  %bytes = nn.encode %x to "e4m3fn" saturate : (tensor<4xf32>) -> tensor<4xui8>
  %halves = nn.encode %x to "bf16" : (tensor<4xf32>) -> tensor<4xui16>
  %powers = nn.decode %bytes from "e8m0fnu" : (tensor<4xui8>) -> tensor<4xf32>
  %rounded = nn.decode %halves from "bf16" lazy : (tensor<4xui16>) -> tensor<4xf32>
  return
}
