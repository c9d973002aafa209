; Hexagon has no instructions for these, so LLVM calls them by name. They come with the model, which
; then needs nothing from the vendor's compiler runtime. They are exact, and none is in a hot loop.

%Division = type { i64, i64 } ; the quotient and the remainder

; Long division, a bit at a time, from the highest bit that the quotient can have.
define internal %Division @divide_unsigned(i64 %dividend, i64 %divisor) noinline {
entry:
  %is_smaller = icmp ult i64 %dividend, %divisor
  br i1 %is_smaller, label %done, label %align
align:
  %dividend_zeros = call i64 @llvm.ctlz.i64(i64 %dividend, i1 false)
  %divisor_zeros = call i64 @llvm.ctlz.i64(i64 %divisor, i1 false)
  %distance = sub i64 %divisor_zeros, %dividend_zeros
  %highest = and i64 %distance, 63
  br label %step
step:
  %bit = phi i64 [ %highest, %align ], [ %lower, %step ]
  %so_far = phi i64 [ 0, %align ], [ %extended, %step ]
  %left = phi i64 [ %dividend, %align ], [ %reduced, %step ]
  %multiple = shl i64 %divisor, %bit
  %fits = icmp uge i64 %left, %multiple
  %taken = select i1 %fits, i64 %multiple, i64 0
  %reduced = sub i64 %left, %taken
  %digit = zext i1 %fits to i64
  %shifted = shl i64 %so_far, 1
  %extended = or i64 %shifted, %digit
  %lower = sub i64 %bit, 1
  %is_last = icmp eq i64 %bit, 0
  br i1 %is_last, label %done, label %step
done:
  %quotient = phi i64 [ 0, %entry ], [ %extended, %step ]
  %remainder = phi i64 [ %dividend, %entry ], [ %reduced, %step ]
  %half = insertvalue %Division poison, i64 %quotient, 0
  %both = insertvalue %Division %half, i64 %remainder, 1
  ret %Division %both
}

define weak hidden i64 @__hexagon_udivdi3(i64 %a, i64 %b) {
  %division = call %Division @divide_unsigned(i64 %a, i64 %b)
  %quotient = extractvalue %Division %division, 0
  ret i64 %quotient
}

define weak hidden i64 @__hexagon_umoddi3(i64 %a, i64 %b) {
  %division = call %Division @divide_unsigned(i64 %a, i64 %b)
  %remainder = extractvalue %Division %division, 1
  ret i64 %remainder
}

define weak hidden i64 @__hexagon_divdi3(i64 %a, i64 %b) {
  %a_size = call i64 @llvm.abs.i64(i64 %a, i1 false)
  %b_size = call i64 @llvm.abs.i64(i64 %b, i1 false)
  %size = call i64 @__hexagon_udivdi3(i64 %a_size, i64 %b_size)
  %signs = xor i64 %a, %b
  %is_negative = icmp slt i64 %signs, 0
  %negated = sub i64 0, %size
  %quotient = select i1 %is_negative, i64 %negated, i64 %size
  ret i64 %quotient
}

define weak hidden i64 @__hexagon_moddi3(i64 %a, i64 %b) {
  %quotient = call i64 @__hexagon_divdi3(i64 %a, i64 %b)
  %multiple = mul i64 %quotient, %b
  %remainder = sub i64 %a, %multiple
  ret i64 %remainder
}

define weak hidden i32 @__hexagon_udivsi3(i32 %a, i32 %b) {
  %wide_a = zext i32 %a to i64
  %wide_b = zext i32 %b to i64
  %wide = call i64 @__hexagon_udivdi3(i64 %wide_a, i64 %wide_b)
  %quotient = trunc i64 %wide to i32
  ret i32 %quotient
}

define weak hidden i32 @__hexagon_umodsi3(i32 %a, i32 %b) {
  %quotient = call i32 @__hexagon_udivsi3(i32 %a, i32 %b)
  %multiple = mul i32 %quotient, %b
  %remainder = sub i32 %a, %multiple
  ret i32 %remainder
}

define weak hidden i32 @__hexagon_divsi3(i32 %a, i32 %b) {
  %wide_a = sext i32 %a to i64
  %wide_b = sext i32 %b to i64
  %wide = call i64 @__hexagon_divdi3(i64 %wide_a, i64 %wide_b)
  %quotient = trunc i64 %wide to i32
  ret i32 %quotient
}

define weak hidden i32 @__hexagon_modsi3(i32 %a, i32 %b) {
  %quotient = call i32 @__hexagon_divsi3(i32 %a, i32 %b)
  %multiple = mul i32 %quotient, %b
  %remainder = sub i32 %a, %multiple
  ret i32 %remainder
}

define weak hidden ptr @__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(
    ptr %to, ptr %from, i32 %size) {
  call void @llvm.memcpy.p0.p0.i32(ptr %to, ptr %from, i32 %size, i1 false)
  ret ptr %to
}
