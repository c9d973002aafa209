// RUN: %roundtrip

!kept = tensor<?xf32, ["kept_or_0"]>
!cache = tensor<?xf32, ["length"]>
!grown = tensor<?xf32, ["length + 4"]>

// CHECK-LABEL: @sizes(
// CHECK-NEXT: nn.decide_size "kept_or_0" = %count at_most "4" : tensor<i64>
// CHECK-NEXT: nn.decide_size "other" = %count : tensor<i64>
// CHECK-NEXT: nn.require "kept_or_0 <= 4" else "it keeps too many"
// CHECK-NEXT: nn.require "2 <= other"{{$}}
// CHECK-NEXT: nn.slice %x starts [-1] sizes [-1] steps [1] where ["4 - kept_or_0"] :
// CHECK-NEXT: nn.top_k -1 of %x over 0 : (tensor<4xf32>) -> tensor<?xi64, ["other"]>
func.func @sizes(%x: tensor<4xf32>, %count: tensor<i64>) {
  nn.decide_size "kept_or_0" = %count at_most "4" : tensor<i64>
  nn.decide_size "other" = %count : tensor<i64>
  nn.require "kept_or_0 <= 4" else "it keeps too many"
  nn.require "2 <= other"
  %tail = nn.slice %x starts [-1] sizes [-1] steps [1] where ["4 - kept_or_0"]
    : (tensor<4xf32>) -> !kept
  %best = nn.top_k -1 of %x over 0 : (tensor<4xf32>) -> tensor<?xi64, ["other"]>
  return
}

// CHECK-LABEL: @branches(
// CHECK-NEXT: nn.if %flag binds ["length"] : (tensor<i1>) -> tensor<?xf32, ["length"]> {
// CHECK-NEXT:   nn.yield %x : tensor<4xf32>
// CHECK-NEXT: } else {
// CHECK-NEXT:   nn.yield %y : tensor<7xf32>
// CHECK-NEXT: }
// CHECK-NEXT: nn.if %flag : (tensor<i1>) -> () {
// CHECK-NEXT:   nn.require "5 <= length"
// CHECK-NEXT:   nn.yield{{$}}
func.func @branches(%flag: tensor<i1>, %x: tensor<4xf32>, %y: tensor<7xf32>) {
  %either = nn.if %flag binds ["length"] : (tensor<i1>) -> !cache {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %y : tensor<7xf32>
  }
  nn.if %flag : (tensor<i1>) -> () {
    nn.require "5 <= length"
    nn.yield
  } else {
    nn.yield
  }
  return
}

// CHECK-LABEL: @counted(
// CHECK-NEXT: nn.loop "i_or_0" below "n"(%x) binds ["length"] : (tensor<4xf32>)
// CHECK-SAME:   -> (tensor<?xf32, ["length"]>, tensor<?x4xf32, ["n"]>) {
// CHECK-NEXT: (%old: tensor<?xf32, ["length"]>):
// CHECK-NEXT:   %new = nn.concatenate
// CHECK-NEXT:   nn.yield %new, %x : tensor<?xf32, ["length + 4"]>, tensor<4xf32>
func.func @counted(%x: tensor<4xf32>) {
  %cache, %rows = nn.loop "i_or_0" below "n" (%x) binds ["length"]
    : (tensor<4xf32>) -> (!cache, tensor<?x4xf32, ["n"]>) {
  ^body(%old: !cache):
    %new = "nn.concatenate"(%old, %x) <{axis = 0 : i64}> : (!cache, tensor<4xf32>) -> !grown
    nn.yield %new, %x : !grown, tensor<4xf32>
  }
  return
}

// CHECK-LABEL: @conditional(
// CHECK-NEXT: nn.loop "i_or_0" below "9" while(%flag) : (tensor<i1>)
// CHECK-SAME:   -> (tensor<i1>, tensor<?xi1, ["i_or_0"]>) {
func.func @conditional(%flag: tensor<i1>) {
  %last, %all = nn.loop "i_or_0" below "9" while (%flag)
    : (tensor<i1>) -> (tensor<i1>, tensor<?xi1, ["i_or_0"]>) {
  ^body(%goes_on: tensor<i1>):
    nn.yield %goes_on, %goes_on : tensor<i1>, tensor<i1>
  }
  return
}
