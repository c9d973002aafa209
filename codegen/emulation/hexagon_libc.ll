; The little of libc that an emulated model needs, because Debian has none for Hexagon.

declare i32 @main()

; `r6 = r3; trap0(#1); jumpr r31`, to be called as (a, b, c, number). It is given as words because
; llvmlite has no assembler for another architecture.
@system_call = internal constant [3 x i32] [i32 u0x7063c006, i32 u0x5400c004, i32 u0x529fc000],
    section ".text.system_call", align 16

define void @_start() noreturn {
  %status = call i32 @main()
  call i32 @system_call(i32 %status, i32 0, i32 0, i32 93)
  unreachable
}

define i32 @read(i32 %file, ptr %to, i32 %size) {
  %moved = call i32 @system_call(i32 %file, ptr %to, i32 %size, i32 63)
  ret i32 %moved
}

define i32 @write(i32 %file, ptr %from, i32 %size) {
  %moved = call i32 @system_call(i32 %file, ptr %from, i32 %size, i32 64)
  ret i32 %moved
}

define i32 @mprotect(ptr %start, i32 %size, i32 %protection) {
  %error = call i32 @system_call(ptr %start, i32 %size, i32 %protection, i32 226)
  ret i32 %error
}

; Moves the end of the heap with brk.
define i32 @posix_memalign(ptr %result, i32 %alignment, i32 %size) "no-builtins" {
  %old_end = call i32 @system_call(i32 0, i32 0, i32 0, i32 214)
  %negated = sub i32 0, %old_end
  %mask = sub i32 %alignment, 1
  %gap = and i32 %negated, %mask
  %start = add i32 %old_end, %gap
  %wanted_end = call i32 @llvm.uadd.sat.i32(i32 %start, i32 %size)
  %new_end = call i32 @system_call(i32 %wanted_end, i32 0, i32 0, i32 214)
  %is_granted = icmp eq i32 %new_end, %wanted_end
  %memory = inttoptr i32 %start to ptr
  %granted = select i1 %is_granted, ptr %memory, ptr null
  store ptr %granted, ptr %result
  %error = select i1 %is_granted, i32 0, i32 12
  ret i32 %error
}

define ptr @malloc(i32 %size) "no-builtins" {
  %result = alloca ptr
  call i32 @posix_memalign(ptr %result, i32 16, i32 %size)
  %memory = load ptr, ptr %result
  ret ptr %memory
}

; The program ends after one run, which frees everything.
define void @free(ptr %memory) {
  ret void
}

; "no-builtins" keeps LLVM from turning these loops into calls to themselves.
define ptr @memset(ptr %to, i32 %value, i32 %size) "no-builtins" {
entry:
  %byte = trunc i32 %value to i8
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %following, %set ]
  %is_left = icmp ult i32 %index, %size
  br i1 %is_left, label %set, label %done
set:
  %place = getelementptr i8, ptr %to, i32 %index
  store i8 %byte, ptr %place
  %following = add i32 %index, 1
  br label %next
done:
  ret ptr %to
}

define ptr @memmove(ptr %to, ptr %from, i32 %size) "no-builtins" {
entry:
  %goes_forward = icmp ult ptr %to, %from
  br label %next
next:
  %count = phi i32 [ 0, %entry ], [ %following, %copy ]
  %is_left = icmp ult i32 %count, %size
  br i1 %is_left, label %copy, label %done
copy:
  %following = add i32 %count, 1
  %from_the_end = sub i32 %size, %following
  %index = select i1 %goes_forward, i32 %count, i32 %from_the_end
  %source = getelementptr i8, ptr %from, i32 %index
  %place = getelementptr i8, ptr %to, i32 %index
  %byte = load i8, ptr %source
  store i8 %byte, ptr %place
  br label %next
done:
  ret ptr %to
}

@memcpy = alias ptr (ptr, ptr, i32), ptr @memmove
