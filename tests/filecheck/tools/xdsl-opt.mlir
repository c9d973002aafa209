// xdsl-opt finds the dialects and passes through the plugin entry point.
// RUN: xdsl-opt %layers | filecheck %s --check-prefix=PARSED
// RUN: xdsl-opt %layers -p convert-qnn-to-linalg | filecheck %s --check-prefix=LOWERED

// PARSED: qnn.conv2d %x zero_point %z
// LOWERED: linalg.generic
