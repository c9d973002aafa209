// RUN: qopt %s --target generic --stop-after linalg | filecheck %s

// As an LSTM's gates do, a step makes two results, of which one needs the other. They share a kernel.
// CHECK:      func.func @main(
// CHECK:      } do {
// CHECK:      %{{.*}}, %{{.*}} = func.call @chain_
!rows = tensor<2x32xf32>
func.func @main(%x: !rows) -> (!rows, !rows) {
  %hidden, %cell = nn.loop "step_or_0" below "3" (%x, %x) : (!rows, !rows) -> (!rows, !rows) {
  ^body(%h: !rows, %c: !rows):
    %kept = nn.add %h, %c : (!rows, !rows) -> !rows
    %shown = nn.mul %kept, %h : (!rows, !rows) -> !rows
    nn.yield %shown, %kept : !rows, !rows
  }
  return %hidden, %cell : !rows, !rows
}
