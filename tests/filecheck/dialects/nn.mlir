// RUN: %roundtrip

// CHECK-LABEL: @add(
// CHECK-NEXT: %y = nn.add %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @add(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.add %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @subtract(
// CHECK-NEXT: %y = nn.subtract %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @subtract(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.subtract %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @mul(
// CHECK-NEXT: %y = nn.mul %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @mul(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.mul %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @maximum(
// CHECK-NEXT: %y = nn.maximum %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @maximum(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.maximum %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @minimum(
// CHECK-NEXT: %y = nn.minimum %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @minimum(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.minimum %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @bias_add(
// CHECK-NEXT: %y = nn.bias_add %x, %b axis 1 : ({{.*}}) -> tensor<2x3x4xf32>
func.func @bias_add(%x: tensor<2x3x4xf32>, %b: tensor<3xf32>) {
  %y = nn.bias_add %x, %b axis 1
    : (tensor<2x3x4xf32>, tensor<3xf32>) -> tensor<2x3x4xf32>
  return
}

// CHECK-LABEL: @cast(
// CHECK-NEXT: %y = nn.cast %x : ({{.*}}) -> tensor<4xf32>
func.func @cast(%x: tensor<4xui8>) {
  %y = nn.cast %x
    : (tensor<4xui8>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @conv2d(
// CHECK-NEXT: %y = nn.conv2d %x, %w strides [2, 2] padding [1, 1, 1, 1] groups 2 : ({{.*}}) -> tensor<1x6x4x4xf32>
func.func @conv2d(%x: tensor<1x4x8x8xf32>, %w: tensor<6x2x3x3xf32>) {
  %y = nn.conv2d %x, %w strides [2, 2] padding [1, 1, 1, 1] groups 2
    : (tensor<1x4x8x8xf32>, tensor<6x2x3x3xf32>) -> tensor<1x6x4x4xf32>
  return
}

// CHECK-LABEL: @dense(
// CHECK-NEXT: %y = nn.dense %x, %w : ({{.*}}) -> tensor<5x3xf32>
func.func @dense(%x: tensor<5x8xf32>, %w: tensor<3x8xf32>) {
  %y = nn.dense %x, %w
    : (tensor<5x8xf32>, tensor<3x8xf32>) -> tensor<5x3xf32>
  return
}

// CHECK-LABEL: @batch_matmul(
// CHECK-NEXT: %y = nn.batch_matmul %x, %w : ({{.*}}) -> tensor<2x5x3xf32>
func.func @batch_matmul(%x: tensor<2x5x8xf32>, %w: tensor<8x3xf32>) {
  %y = nn.batch_matmul %x, %w
    : (tensor<2x5x8xf32>, tensor<8x3xf32>) -> tensor<2x5x3xf32>
  return
}

// CHECK-LABEL: @max_pool2d(
// CHECK-NEXT: %y = nn.max_pool2d %x kernel [2, 2] strides [2, 2] ceil_mode : ({{.*}}) -> tensor<1x3x3x3xui8>
func.func @max_pool2d(%x: tensor<1x3x5x5xui8>) {
  %y = nn.max_pool2d %x kernel [2, 2] strides [2, 2] ceil_mode
    : (tensor<1x3x5x5xui8>) -> tensor<1x3x3x3xui8>
  return
}

// CHECK-LABEL: @avg_pool2d(
// CHECK-NEXT: %y = nn.avg_pool2d %x kernel [2, 2] dilations [2, 2] count_padding : ({{.*}}) -> tensor<1x3x3x3xf32>
func.func @avg_pool2d(%x: tensor<1x3x5x5xf32>) {
  %y = nn.avg_pool2d %x kernel [2, 2] dilations [2, 2] count_padding
    : (tensor<1x3x5x5xf32>) -> tensor<1x3x3x3xf32>
  return
}

// CHECK-LABEL: @reshape(
// CHECK-NEXT: %y = nn.reshape %x to [3, 4] : ({{.*}}) -> tensor<3x4xi8>
func.func @reshape(%x: tensor<2x6xi8>) {
  %y = nn.reshape %x to [3, 4]
    : (tensor<2x6xi8>) -> tensor<3x4xi8>
  return
}

// CHECK-LABEL: @transpose(
// CHECK-NEXT: %y = nn.transpose %x by [2, 0, 1] : ({{.*}}) -> tensor<4x2x3xi8>
func.func @transpose(%x: tensor<2x3x4xi8>) {
  %y = nn.transpose %x by [2, 0, 1]
    : (tensor<2x3x4xi8>) -> tensor<4x2x3xi8>
  return
}

// CHECK-LABEL: @divide(
// CHECK-NEXT: %y = nn.divide %a, %b : ({{.*}}) -> tensor<2x3xi64>
func.func @divide(%a: tensor<2x1xi64>, %b: tensor<3xi64>) {
  %y = nn.divide %a, %b
    : (tensor<2x1xi64>, tensor<3xi64>) -> tensor<2x3xi64>
  return
}

// CHECK-LABEL: @power(
// CHECK-NEXT: %y = nn.power %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @power(%a: tensor<2x3xf32>, %b: tensor<f32>) {
  %y = nn.power %a, %b
    : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @equal(
// CHECK-NEXT: %y = nn.equal %a, %b : ({{.*}}) -> tensor<2x3xi1>
func.func @equal(%a: tensor<2x1xi1>, %b: tensor<3xi1>) {
  %y = nn.equal %a, %b
    : (tensor<2x1xi1>, tensor<3xi1>) -> tensor<2x3xi1>
  return
}

// CHECK-LABEL: @less(
// CHECK-NEXT: %y = nn.less %a, %b : ({{.*}}) -> tensor<2x3xi1>
func.func @less(%a: tensor<2x1xf64>, %b: tensor<3xf64>) {
  %y = nn.less %a, %b
    : (tensor<2x1xf64>, tensor<3xf64>) -> tensor<2x3xi1>
  return
}

// CHECK-LABEL: @select(
// CHECK-NEXT: %y = nn.select %c, %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @select(%c: tensor<2x1xi1>, %a: tensor<3xf32>, %b: tensor<f32>) {
  %y = nn.select %c, %a, %b
    : (tensor<2x1xi1>, tensor<3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @cast_from_float(
// CHECK-NEXT: %y = nn.cast %x : ({{.*}}) -> tensor<4xi1>
func.func @cast_from_float(%x: tensor<4xf16>) {
  %y = nn.cast %x
    : (tensor<4xf16>) -> tensor<4xi1>
  return
}

// CHECK-LABEL: @abs(
// CHECK-NEXT: %y = nn.abs %x : ({{.*}}) -> tensor<4xi32>
func.func @abs(%x: tensor<4xi32>) {
  %y = nn.abs %x
    : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// CHECK-LABEL: @exp(
// CHECK-NEXT: %y = nn.exp %x : ({{.*}}) -> tensor<4xf32>
func.func @exp(%x: tensor<4xf32>) {
  %y = nn.exp %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @log(
// CHECK-NEXT: %y = nn.log %x : ({{.*}}) -> tensor<4xf32>
func.func @log(%x: tensor<4xf32>) {
  %y = nn.log %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @sqrt(
// CHECK-NEXT: %y = nn.sqrt %x : ({{.*}}) -> tensor<4xf32>
func.func @sqrt(%x: tensor<4xf32>) {
  %y = nn.sqrt %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @rsqrt(
// CHECK-NEXT: %y = nn.rsqrt %x : ({{.*}}) -> tensor<4xf32>
func.func @rsqrt(%x: tensor<4xf32>) {
  %y = nn.rsqrt %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @erf(
// CHECK-NEXT: %y = nn.erf %x : ({{.*}}) -> tensor<4xf32>
func.func @erf(%x: tensor<4xf32>) {
  %y = nn.erf %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @tanh(
// CHECK-NEXT: %y = nn.tanh %x : ({{.*}}) -> tensor<4xf32>
func.func @tanh(%x: tensor<4xf32>) {
  %y = nn.tanh %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @sines(
// CHECK-NEXT: %y = nn.sin %x : ({{.*}}) -> tensor<4xf32>
// CHECK-NEXT: %z = nn.cos %x : ({{.*}}) -> tensor<4xf32>
func.func @sines(%x: tensor<4xf32>) {
  %y = nn.sin %x : (tensor<4xf32>) -> tensor<4xf32>
  %z = nn.cos %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @sigmoid(
// CHECK-NEXT: %y = nn.sigmoid %x : ({{.*}}) -> tensor<4xf32>
func.func @sigmoid(%x: tensor<4xf32>) {
  %y = nn.sigmoid %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @gelu(
// CHECK-NEXT: %y = nn.gelu %x : ({{.*}}) -> tensor<4xf32>
func.func @gelu(%x: tensor<4xf32>) {
  %y = nn.gelu %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @hard_swish(
// CHECK-NEXT: %y = nn.hard_swish %x : ({{.*}}) -> tensor<4xf32>
func.func @hard_swish(%x: tensor<4xf32>) {
  %y = nn.hard_swish %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @floor(
// CHECK-NEXT: %y = nn.floor %x : ({{.*}}) -> tensor<4xf32>
func.func @floor(%x: tensor<4xf32>) {
  %y = nn.floor %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @round(
// CHECK-NEXT: %y = nn.round %x : ({{.*}}) -> tensor<4xf32>
func.func @round(%x: tensor<4xf32>) {
  %y = nn.round %x
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @leaky_relu(
// CHECK-NEXT: %y = nn.leaky_relu %x alpha 1.250000e-01 : ({{.*}}) -> tensor<4xf32>
func.func @leaky_relu(%x: tensor<4xf32>) {
  %y = nn.leaky_relu %x alpha 1.250000e-01
    : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @conv2d_transpose(
// CHECK-NEXT: %y = nn.conv2d_transpose %x, %w strides [2, 2] padding [1, 1, 1, 1] groups 2 output_padding [1, 0] : ({{.*}}) -> tensor<1x6x10x9xf32>
func.func @conv2d_transpose(%x: tensor<1x4x5x5xf32>, %w: tensor<4x3x3x3xf32>) {
  %y = nn.conv2d_transpose %x, %w strides [2, 2] padding [1, 1, 1, 1] groups 2 output_padding [1, 0]
    : (tensor<1x4x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<1x6x10x9xf32>
  return
}

// CHECK-LABEL: @reduce_sum(
// CHECK-NEXT: %y = nn.reduce_sum %x over [0, -1] : ({{.*}}) -> tensor<1x3x1xi32>
func.func @reduce_sum(%x: tensor<2x3x4xi32>) {
  %y = nn.reduce_sum %x over [0, -1]
    : (tensor<2x3x4xi32>) -> tensor<1x3x1xi32>
  return
}

// CHECK-LABEL: @reduce_product(
// CHECK-NEXT: %y = nn.reduce_product %x over [1] : ({{.*}}) -> tensor<2x1x4xi64>
func.func @reduce_product(%x: tensor<2x3x4xi64>) {
  %y = nn.reduce_product %x over [1]
    : (tensor<2x3x4xi64>) -> tensor<2x1x4xi64>
  return
}

// CHECK-LABEL: @reduce_mean(
// CHECK-NEXT: %y = nn.reduce_mean %x over [2, 1] : ({{.*}}) -> tensor<2x1x1xf32>
func.func @reduce_mean(%x: tensor<2x3x4xf32>) {
  %y = nn.reduce_mean %x over [2, 1]
    : (tensor<2x3x4xf32>) -> tensor<2x1x1xf32>
  return
}

// CHECK-LABEL: @reduce_max(
// CHECK-NEXT: %y = nn.reduce_max %x over [0] : ({{.*}}) -> tensor<1x3xi1>
func.func @reduce_max(%x: tensor<2x3xi1>) {
  %y = nn.reduce_max %x over [0]
    : (tensor<2x3xi1>) -> tensor<1x3xi1>
  return
}

// CHECK-LABEL: @reduce_min(
// CHECK-NEXT: %y = nn.reduce_min %x over [1] : ({{.*}}) -> tensor<2x1xui8>
func.func @reduce_min(%x: tensor<2x3xui8>) {
  %y = nn.reduce_min %x over [1]
    : (tensor<2x3xui8>) -> tensor<2x1xui8>
  return
}

// CHECK-LABEL: @argmax(
// CHECK-NEXT: %y = nn.argmax %x over -1 : ({{.*}}) -> tensor<2x1xi64>
func.func @argmax(%x: tensor<2x3xf32>) {
  %y = nn.argmax %x over -1
    : (tensor<2x3xf32>) -> tensor<2x1xi64>
  return
}

// CHECK-LABEL: @argmin(
// CHECK-NEXT: %y = nn.argmin %x over 0 : ({{.*}}) -> tensor<1x3xi64>
func.func @argmin(%x: tensor<2x3xi8>) {
  %y = nn.argmin %x over 0
    : (tensor<2x3xi8>) -> tensor<1x3xi64>
  return
}

// CHECK-LABEL: @softmax(
// CHECK-NEXT: %y = nn.softmax %x over 1 : ({{.*}}) -> tensor<2x3xf32>
func.func @softmax(%x: tensor<2x3xf32>) {
  %y = nn.softmax %x over 1
    : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @broadcast(
// CHECK-NEXT: %y = nn.broadcast %x to [2, 3, 4] : ({{.*}}) -> tensor<2x3x4xi8>
func.func @broadcast(%x: tensor<3x1xi8>) {
  %y = nn.broadcast %x to [2, 3, 4]
    : (tensor<3x1xi8>) -> tensor<2x3x4xi8>
  return
}

// CHECK-LABEL: @slice(
// CHECK-NEXT: %y = nn.slice %x starts [1, 5] sizes [2, 3] steps [1, -2] : ({{.*}}) -> tensor<2x3xi8>
func.func @slice(%x: tensor<4x6xi8>) {
  %y = nn.slice %x starts [1, 5] sizes [2, 3] steps [1, -2]
    : (tensor<4x6xi8>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: @pad(
// CHECK-NEXT: %y = nn.pad %x with %v low [0, 1] high [2, 3] : ({{.*}}) -> tensor<4x7xui8>
func.func @pad(%x: tensor<2x3xui8>, %v: tensor<ui8>) {
  %y = nn.pad %x with %v low [0, 1] high [2, 3]
    : (tensor<2x3xui8>, tensor<ui8>) -> tensor<4x7xui8>
  return
}

// CHECK-LABEL: @gather(
// CHECK-NEXT: %y = nn.gather %x[%i] axis 1 : ({{.*}}) -> tensor<2x4x5x3xf32>
func.func @gather(%x: tensor<2x9x3xf32>, %i: tensor<4x5xi64>) {
  %y = nn.gather %x[%i] axis 1
    : (tensor<2x9x3xf32>, tensor<4x5xi64>) -> tensor<2x4x5x3xf32>
  return
}

// CHECK-LABEL: @concatenate(
// CHECK-NEXT: %y = nn.concatenate(%a, %b, %a) axis -1 : ({{.*}}) -> tensor<2x7xi8>
func.func @concatenate(%a: tensor<2x3xi8>, %b: tensor<2x1xi8>) {
  %y = nn.concatenate(%a, %b, %a) axis -1
    : (tensor<2x3xi8>, tensor<2x1xi8>, tensor<2x3xi8>) -> tensor<2x7xi8>
  return
}

// CHECK-LABEL: @interleave(
// CHECK-NEXT: %y = nn.interleave(%a, %b) period [1, 2] : ({{.*}}) -> tensor<1x3x4x5xi32>
func.func @interleave(%a: tensor<1x3x4x3xi32>, %b: tensor<1x3x4x2xi32>) {
  %y = nn.interleave(%a, %b) period [1, 2]
    : (tensor<1x3x4x3xi32>, tensor<1x3x4x2xi32>) -> tensor<1x3x4x5xi32>
  return
}

!kept = tensor<?xf32, ["kept_or_0"]>
!cache = tensor<?xf32, ["length"]>
!grown = tensor<?xf32, ["length + 4"]>

// CHECK-LABEL: @decided_sizes(
// CHECK-NEXT: nn.decide_size "kept_or_0" = %count at_most "4" : tensor<i64>
// CHECK-NEXT: nn.decide_size "other" = %count : tensor<i64>
// CHECK-NEXT: nn.require "kept_or_0 <= 4" else "it keeps too many"
// CHECK-NEXT: nn.require "2 <= other"{{$}}
// CHECK-NEXT: nn.slice %x starts [-1] sizes [-1] steps [1] where ["4 - kept_or_0"] :
// CHECK-NEXT: nn.top_k -1 of %x over 0 : (tensor<4xf32>) -> tensor<?xi64, ["other"]>
func.func @decided_sizes(%x: tensor<4xf32>, %count: tensor<i64>) {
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
