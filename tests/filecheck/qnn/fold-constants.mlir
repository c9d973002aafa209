// RUN: qopt %s -p fold-constants | filecheck %s

// Float weights are quantized now, but stay integers behind their dequantize.
func.func @main() -> tensor<2x1xf32> {
  %w = arith.constant dense<[[1.0, -2.6]]> : tensor<1x2xf32>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i8>
  %q = qnn.quantize %w to(%s, %z) : (tensor<1x2xf32>, tensor<f32>, tensor<i8>) -> tensor<1x2xi8>
  %t = nn.transpose %q by [1, 0] : (tensor<1x2xi8>) -> tensor<2x1xi8>
  %y = qnn.dequantize %t from(%s, %z) : (tensor<2x1xi8>, tensor<f32>, tensor<i8>) -> tensor<2x1xf32>
  %same = nn.reshape %y to [2, 1] : (tensor<2x1xf32>) -> tensor<2x1xf32>
  return %same : tensor<2x1xf32>
}

// CHECK-NOT:  tensor<1x2x
// CHECK:      %t = arith.constant dense<{{.}}[2], [-5]]> : tensor<2x1xi8>
// CHECK-NEXT: %y = qnn.dequantize %t
// CHECK-NEXT: return %y

!either = tensor<?xf32, ["either_or_0"]>
!kept = tensor<?xf32, ["kept_or_0"]>
!rest = tensor<?xf32, ["kept_or_0 - 2"]>

// The result's size is then that of the branch which is taken.
// CHECK-LABEL: @constant_flag(
// CHECK-SAME: -> tensor<7xf32>
// CHECK-NEXT: %[[ABS:.*]] = nn.abs %y
// CHECK-NEXT: nn.exp %[[ABS]] : (tensor<7xf32>) -> tensor<7xf32>
// CHECK-NEXT: return
func.func @constant_flag(%x: tensor<4xf32>, %y: tensor<7xf32>) -> !either {
  %flag = arith.constant dense<false> : tensor<i1>
  %chosen = nn.if %flag binds ["either_or_0"] : (tensor<i1>) -> !either {
    nn.yield %x : tensor<4xf32>
  } else {
    %size = nn.abs %y : (tensor<7xf32>) -> tensor<7xf32>
    nn.yield %size : tensor<7xf32>
  }
  %result = nn.exp %chosen : (!either) -> !either
  return %result : !either
}

// CHECK-LABEL: @constant_size(
// CHECK-NEXT: nn.slice %x starts [0] sizes [3] steps [1] : (tensor<4xf32>) -> tensor<3xf32>
// CHECK-NEXT: return
func.func @constant_size(%x: tensor<4xf32>) -> !kept {
  %count = arith.constant dense<3> : tensor<i64>
  nn.decide_size "kept_or_0" = %count : tensor<i64>
  nn.require "kept_or_0 <= 4"
  %head = nn.slice %x starts [0] sizes [-1] steps [1] : (tensor<4xf32>) -> !kept
  return %head : !kept
}

// No type has a fixed size of 0.
// CHECK-LABEL: @empty_result(
// CHECK: nn.decide_size "kept_or_0"
func.func @empty_result(%x: tensor<4xf32>) -> !rest {
  %count = arith.constant dense<2> : tensor<i64>
  nn.decide_size "kept_or_0" = %count : tensor<i64>
  %head = nn.slice %x starts [0] sizes [-1] steps [1] : (tensor<4xf32>) -> !rest
  return %head : !rest
}

// Only a run that takes the branch may fail.
// CHECK-LABEL: @too_long_for_a_branch(
// CHECK: nn.decide_size "kept_or_0"
// CHECK: nn.if
func.func @too_long_for_a_branch(%x: tensor<4xf32>, %flag: tensor<i1>) -> !either {
  %count = arith.constant dense<5> : tensor<i64>
  nn.decide_size "kept_or_0" = %count : tensor<i64>
  %chosen = nn.if %flag binds ["either_or_0"] : (tensor<i1>) -> !either {
    %head = nn.slice %x starts [0] sizes [-1] steps [1] : (tensor<4xf32>) -> !kept
    nn.yield %head : !kept
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return %chosen : !either
}

// A loop stays a loop, and its body folds like any other block.
// CHECK-LABEL: @within_a_loop(
// CHECK-NEXT: nn.loop "i_or_0" below "1000"
// CHECK-NEXT: (%value: tensor<f32>):
// CHECK-NEXT:   %[[FOUR:.*]] = arith.constant dense<4.0{{.*}}>
// CHECK-NEXT:   nn.add %value, %[[FOUR]]
// CHECK-NEXT:   nn.yield
func.func @within_a_loop(%x: tensor<f32>) -> tensor<f32> {
  %two = arith.constant dense<2.0> : tensor<f32>
  %last = nn.loop "i_or_0" below "1000" (%x) : (tensor<f32>) -> tensor<f32> {
  ^body(%value: tensor<f32>):
    %four = nn.mul %two, %two : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %next = nn.add %value, %four : (tensor<f32>, tensor<f32>) -> tensor<f32>
    nn.yield %next : tensor<f32>
  }
  return %last : tensor<f32>
}
