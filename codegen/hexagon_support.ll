; Hexagon has no instructions for these, so LLVM calls them by name. They come with the model, which
; then needs nothing from the vendor's compiler runtime. They are exact, and not fast.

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

; The significand is shifted to 49 or 50 bits, so that its power of two is even. Its integer root
; then has one bit more than a float, and is never a tie.
define weak hidden float @__hexagon_sqrtf(float %x) {
entry:
  %is_positive = fcmp ogt float %x, 0.0
  %is_finite = fcmp olt float %x, 0x7FF0000000000000
  %is_ordinary = and i1 %is_positive, %is_finite
  br i1 %is_ordinary, label %split, label %special
special:
  %is_negative = fcmp olt float %x, 0.0
  %same_or_nan = select i1 %is_negative, float 0x7FF8000000000000, float %x
  ret float %same_or_nan
split:
  %normalized = fpext float %x to double
  %bits = bitcast double %normalized to i64
  %exponent = lshr i64 %bits, 52
  %fraction = and i64 %bits, u0xFFFFFFFFFFFFF
  %significand = or i64 %fraction, u0x10000000000000
  %parity = and i64 %exponent, 1
  %dropped = add i64 %parity, 3
  %radicand = lshr i64 %significand, %dropped
  br label %step
step:
  %bit = phi i64 [ u0x1000000, %split ], [ %lower, %step ]
  %so_far = phi i64 [ 0, %split ], [ %root, %step ]
  %guess = or i64 %so_far, %bit
  %square = mul i64 %guess, %guess
  %fits = icmp ule i64 %square, %radicand
  %root = select i1 %fits, i64 %guess, i64 %so_far
  %lower = lshr i64 %bit, 1
  %is_last = icmp eq i64 %lower, 0
  br i1 %is_last, label %round, label %step
round:
  %raised = add i64 %root, 1
  %rounded = lshr i64 %raised, 1
  ; (exponent - 1023) / 2 + 127, less the 1 that the root's leading bit adds.
  %rebiased = sub i64 %exponent, 771
  %halved = lshr i64 %rebiased, 1
  %placed = shl i64 %halved, 23
  %wide = add i64 %placed, %rounded
  %result.bits = trunc i64 %wide to i32
  %result = bitcast i32 %result.bits to float
  ret float %result
}

define weak hidden double @__hexagon_muldf3(double %a, double %b) {
entry:
  %a.bits = bitcast double %a to i64
  %b.bits = bitcast double %b to i64
  %a.size = and i64 %a.bits, u0x7FFFFFFFFFFFFFFF
  %b.size = and i64 %b.bits, u0x7FFFFFFFFFFFFFFF
  %larger = call i64 @llvm.umax.i64(i64 %a.size, i64 %b.size)
  %smaller = call i64 @llvm.umin.i64(i64 %a.size, i64 %b.size)
  %has_zero = icmp eq i64 %smaller, 0
  %is_finite = icmp ult i64 %larger, u0x7FF0000000000000
  br i1 %is_finite, label %finite, label %special
special:
  %infinity_or_nan = select i1 %has_zero, i64 u0x7FF8000000000000, i64 %larger
  br label %done
finite:
  br i1 %has_zero, label %done, label %multiply
multiply:
  ; Exponents count from 0 here, for the subnormals and for the smallest normal numbers alike.
  %a.field = lshr i64 %a.size, 52
  %b.field = lshr i64 %b.size, 52
  %a.exponent = call i64 @llvm.usub.sat.i64(i64 %a.field, i64 1)
  %b.exponent = call i64 @llvm.usub.sat.i64(i64 %b.field, i64 1)
  %a.placed = shl i64 %a.exponent, 52
  %b.placed = shl i64 %b.exponent, 52
  %a.significand = sub i64 %a.size, %a.placed
  %b.significand = sub i64 %b.size, %b.placed
  %a.wide = zext i64 %a.significand to i128
  %b.wide = zext i64 %b.significand to i128
  %product = mul i128 %a.wide, %b.wide
  %zeros.wide = call i128 @llvm.ctlz.i128(i128 %product, i1 false)
  %zeros = trunc i128 %zeros.wide to i64
  %exponents = add i64 %a.exponent, %b.exponent
  %unshifted = sub i64 %exponents, 1074
  %beyond_53_bits = sub i64 75, %zeros
  %if_normal = add i64 %unshifted, %beyond_53_bits
  %exponent = call i64 @llvm.smax.i64(i64 %if_normal, i64 0)
  %wanted_shift = sub i64 %exponent, %unshifted
  %shift.narrow = call i64 @llvm.umin.i64(i64 %wanted_shift, i64 120)
  %shift = zext i64 %shift.narrow to i128
  ; Ties to even: (2 * product + 2^shift - 1 + odd) >> (shift + 1).
  %truncated = lshr i128 %product, %shift
  %odd = and i128 %truncated, 1
  %high_bits = shl i128 -1, %shift
  %low_bits = xor i128 %high_bits, -1
  %nudge = add i128 %low_bits, %odd
  %doubled = shl i128 %product, 1
  %nudged = add i128 %doubled, %nudge
  %halves = lshr i128 %nudged, %shift
  %halves.narrow = trunc i128 %halves to i64
  %significand = lshr i64 %halves.narrow, 1
  %placed = shl i64 %exponent, 52
  %unbounded = add i64 %placed, %significand
  %bounded = call i64 @llvm.umin.i64(i64 %unbounded, i64 u0x7FF0000000000000)
  br label %done
done:
  %size = phi i64 [ %infinity_or_nan, %special ], [ 0, %finite ], [ %bounded, %multiply ]
  %signs = xor i64 %a.bits, %b.bits
  %sign = and i64 %signs, u0x8000000000000000
  %result.bits = or i64 %size, %sign
  %result = bitcast i64 %result.bits to double
  ret double %result
}

; A finite size that is not zero, as a significand of exactly 53 bits and a biased exponent.
define internal { i64, i64 } @normalize(i64 %size) {
  %field = lshr i64 %size, 52
  %exponent = call i64 @llvm.usub.sat.i64(i64 %field, i64 1)
  %placed = shl i64 %exponent, 52
  %stored = sub i64 %size, %placed
  %zeros = call i64 @llvm.ctlz.i64(i64 %stored, i1 false)
  %shift = sub i64 %zeros, 11
  %significand = shl i64 %stored, %shift
  %lowered = sub i64 %exponent, %shift
  %half = insertvalue { i64, i64 } poison, i64 %significand, 0
  %both = insertvalue { i64, i64 } %half, i64 %lowered, 1
  ret { i64, i64 } %both
}

; The quotient gets 55 bits. A remainder sets the last of them, so that it rounds as if exact.
define weak hidden double @__hexagon_divdf3(double %a, double %b) {
entry:
  %a.bits = bitcast double %a to i64
  %b.bits = bitcast double %b to i64
  %a.size = and i64 %a.bits, u0x7FFFFFFFFFFFFFFF
  %b.size = and i64 %b.bits, u0x7FFFFFFFFFFFFFFF
  %larger = call i64 @llvm.umax.i64(i64 %a.size, i64 %b.size)
  %smaller = call i64 @llvm.umin.i64(i64 %a.size, i64 %b.size)
  %has_no_zero = icmp ne i64 %smaller, 0
  %is_finite = icmp ult i64 %larger, u0x7FF0000000000000
  %is_ordinary = and i1 %has_no_zero, %is_finite
  br i1 %is_ordinary, label %split, label %special
special:
  %has_nan = icmp ugt i64 %larger, u0x7FF0000000000000
  %are_alike = icmp eq i64 %a.size, %b.size
  %is_nan = or i1 %has_nan, %are_alike
  %is_infinite = icmp ugt i64 %a.size, %b.size
  %extreme = select i1 %is_infinite, i64 u0x7FF0000000000000, i64 0
  %extreme_or_nan = select i1 %is_nan, i64 u0x7FF8000000000000, i64 %extreme
  br label %done
split:
  %a.parts = call { i64, i64 } @normalize(i64 %a.size)
  %b.parts = call { i64, i64 } @normalize(i64 %b.size)
  %a.significand = extractvalue { i64, i64 } %a.parts, 0
  %divisor = extractvalue { i64, i64 } %b.parts, 0
  %a.exponent = extractvalue { i64, i64 } %a.parts, 1
  %b.exponent = extractvalue { i64, i64 } %b.parts, 1
  %is_below_one = icmp ult i64 %a.significand, %divisor
  %borrow = zext i1 %is_below_one to i64
  %dividend = shl i64 %a.significand, %borrow
  br label %step
step:
  %rest = phi i64 [ %dividend, %split ], [ %next_rest, %step ]
  %so_far = phi i64 [ 0, %split ], [ %quotient, %step ]
  %fits = icmp uge i64 %rest, %divisor
  %taken = select i1 %fits, i64 %divisor, i64 0
  %left = sub i64 %rest, %taken
  %next_rest = shl i64 %left, 1
  %bit = zext i1 %fits to i64
  %moved = shl i64 %so_far, 1
  %quotient = or i64 %moved, %bit
  %is_short = icmp ult i64 %quotient, u0x40000000000000
  br i1 %is_short, label %step, label %round
round:
  %sticky = call i64 @llvm.umin.i64(i64 %left, i64 1)
  %marked = or i64 %quotient, %sticky
  %difference = sub i64 %a.exponent, %b.exponent
  %bias = sub i64 1022, %borrow
  %if_normal = add i64 %difference, %bias
  %exponent = call i64 @llvm.smax.i64(i64 %if_normal, i64 0)
  %lost = sub i64 %exponent, %if_normal
  %wanted_shift = add i64 %lost, 2
  %shift = call i64 @llvm.umin.i64(i64 %wanted_shift, i64 60)
  ; Ties to even: (quotient + 2^(shift - 1) - 1 + odd) >> shift.
  %truncated = lshr i64 %marked, %shift
  %odd = and i64 %truncated, 1
  %unit = shl i64 1, %shift
  %below_unit = sub i64 %unit, 1
  %below_half = lshr i64 %below_unit, 1
  %nudge = add i64 %below_half, %odd
  %nudged = add i64 %marked, %nudge
  %significand = lshr i64 %nudged, %shift
  %placed = shl i64 %exponent, 52
  %unbounded = add i64 %placed, %significand
  %bounded = call i64 @llvm.umin.i64(i64 %unbounded, i64 u0x7FF0000000000000)
  br label %done
done:
  %size = phi i64 [ %extreme_or_nan, %special ], [ %bounded, %round ]
  %signs = xor i64 %a.bits, %b.bits
  %sign = and i64 %signs, u0x8000000000000000
  %result.bits = or i64 %size, %sign
  %result = bitcast i64 %result.bits to double
  ret double %result
}

define weak hidden ptr @__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(
    ptr %to, ptr %from, i32 %size) {
  call void @llvm.memcpy.p0.p0.i32(ptr %to, ptr %from, i32 %size, i1 false)
  ret ptr %to
}
