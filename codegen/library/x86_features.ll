; The parameters are the fields of `X86Feature`.

declare x86_64_sysvcc void @qnnc.cpuid(i32, i32, ptr)
declare x86_64_sysvcc i32 @qnnc.xcr0()

define internal i1 @cpuid_has(i32 %leaf, i32 %subleaf, i32 %register, i32 %bit, i32 %state)
    noinline #0 {
entry:
  ; A leaf past the last of its range answers with another leaf's bits.
  %range = and i32 %leaf, u0x80000000
  %last_leaf = call i32 @cpuid_register(i32 %range, i32 0, i32 0)
  %has_leaf = icmp ule i32 %leaf, %last_leaf
  %bits = call i32 @cpuid_register(i32 %leaf, i32 %subleaf, i32 %register)
  %shifted = lshr i32 %bits, %bit
  %has_bit = trunc i32 %shifted to i1
  %is_listed = and i1 %has_leaf, %has_bit
  %needs_state = icmp ne i32 %state, 0
  %must_ask = and i1 %is_listed, %needs_state
  br i1 %must_ask, label %check_osxsave, label %done
check_osxsave:
  ; Without OSXSAVE, xgetbv is itself an illegal instruction.
  %basic = call i32 @cpuid_register(i32 1, i32 0, i32 2)
  %osxsave = lshr i32 %basic, 27
  %can_ask = trunc i32 %osxsave to i1
  br i1 %can_ask, label %check_state, label %done
check_state:
  %xcr0 = call x86_64_sysvcc i32 @qnnc.xcr0()
  %saved = and i32 %xcr0, %state
  %is_saved = icmp eq i32 %saved, %state
  br label %done
done:
  %has = phi i1 [ %is_listed, %entry ], [ false, %check_osxsave ], [ %is_saved, %check_state ]
  ret i1 %has
}

define internal i32 @cpuid_register(i32 %leaf, i32 %subleaf, i32 %register) #0 {
  %registers = alloca [4 x i32]
  call x86_64_sysvcc void @qnnc.cpuid(i32 %leaf, i32 %subleaf, ptr %registers)
  %slot = getelementptr i32, ptr %registers, i32 %register
  %bits = load i32, ptr %slot
  ret i32 %bits
}
