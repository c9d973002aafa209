// One of each op that steers: it decides a size, checks it, branches and loops.
!kept = tensor<?xf32, ["kept_or_0"]>
!either = tensor<?xf32, ["either_or_0"]>

func.func @main(%x: tensor<4xf32>, %flag: tensor<i1>, %count: tensor<i64>)
    -> (!either, tensor<4xf32>, tensor<3x4xf32>) {
  nn.decide_size "kept_or_0" = %count at_most "4" : tensor<i64>
  nn.require "kept_or_0 <= 4" else "it keeps too many"
  %chosen = nn.if %flag binds ["either_or_0"] : (tensor<i1>) -> !either {
    %head = nn.slice %x starts [0] sizes [-1] steps [1] : (tensor<4xf32>) -> !kept
    nn.yield %head : !kept
  } else {
    nn.yield %x : tensor<4xf32>
  }
  %last, %rows = nn.loop "step_or_0" below "3" (%x)
    : (tensor<4xf32>) -> (tensor<4xf32>, tensor<3x4xf32>) {
  ^body(%value: tensor<4xf32>):
    %next = nn.mul %value, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    nn.yield %next, %value : tensor<4xf32>, tensor<4xf32>
  }
  return %chosen, %last, %rows : !either, tensor<4xf32>, tensor<3x4xf32>
}
