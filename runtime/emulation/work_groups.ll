; What an AMDGPU kernel calls, and a scheduler for its threads. Each has a stack of its own, and
; runs alone up to its next barrier. So no result may rely on a wavefront's running in step.

%Fiber = type {
  i64, ptr,            ; the flags and the link of a `ucontext_t`
  ptr, i32, i64,       ; its stack
  [8152 x i8],         ; more room than the rest of it takes
  [262144 x i8]        ; that stack
}

@scheduler = internal global [8192 x i8] zeroinitializer, align 16
@fibers = internal global ptr null
@kernel = internal global ptr null
@arguments = internal global ptr null
@block = internal global i32 0
@thread = internal global i32 0
@finished = internal global i32 0

declare i32 @getcontext(ptr)
declare void @makecontext(ptr, ptr, i32, ...)
declare i32 @swapcontext(ptr, ptr)

define i32 @amdgcn.workgroup.id.x() {
  %block = load i32, ptr @block
  ret i32 %block
}

define i32 @amdgcn.workitem.id.x() {
  %thread = load i32, ptr @thread
  ret i32 %thread
}

define i32 @amdgcn.sdot4(i32 %lhs, i32 %rhs, i32 %sum, i1 %clamps) {
  %lhs.bytes = bitcast i32 %lhs to <4 x i8>
  %rhs.bytes = bitcast i32 %rhs to <4 x i8>
  %lhs.wide = sext <4 x i8> %lhs.bytes to <4 x i32>
  %rhs.wide = sext <4 x i8> %rhs.bytes to <4 x i32>
  %products = mul <4 x i32> %lhs.wide, %rhs.wide
  %dot = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %products)
  %wrapped = add i32 %dot, %sum
  %clamped = call i32 @llvm.sadd.sat.i32(i32 %dot, i32 %sum)
  %result = select i1 %clamps, i32 %clamped, i32 %wrapped
  ret i32 %result
}

define void @amdgcn.s.barrier() {
  %own = call ptr @own_fiber()
  call i32 @swapcontext(ptr %own, ptr @scheduler)
  ret void
}

define internal ptr @own_fiber() {
  %fibers = load ptr, ptr @fibers
  %thread = load i32, ptr @thread
  %own = getelementptr %Fiber, ptr %fibers, i32 %thread
  ret ptr %own
}

; A fiber serves its thread in one block after another.
define internal void @serve() {
  br label %next
next:
  %kernel = load ptr, ptr @kernel
  %arguments = load ptr, ptr @arguments
  call void %kernel(ptr %arguments)
  %before = load i32, ptr @finished
  %after = add i32 %before, 1
  store i32 %after, ptr @finished
  call void @amdgcn.s.barrier()
  br label %next
}

define void @begin_launch(ptr %fibers, i32 %threads, ptr %kernel, ptr %arguments) {
start:
  store ptr %fibers, ptr @fibers
  store ptr %kernel, ptr @kernel
  store ptr %arguments, ptr @arguments
  br label %next
next:
  %thread = phi i32 [0, %start], [%following, %next]
  %own = getelementptr %Fiber, ptr %fibers, i32 %thread
  call i32 @getcontext(ptr %own)
  %stack = getelementptr %Fiber, ptr %own, i32 0, i32 6
  %stack.place = getelementptr %Fiber, ptr %own, i32 0, i32 2
  %size.place = getelementptr %Fiber, ptr %own, i32 0, i32 4
  store ptr %stack, ptr %stack.place
  store i64 262144, ptr %size.place
  call void (ptr, ptr, i32, ...) @makecontext(ptr %own, ptr @serve, i32 0)
  %following = add i32 %thread, 1
  %is_last = icmp eq i32 %following, %threads
  br i1 %is_last, label %done, label %next
done:
  ret void
}

; Takes each thread to its next barrier or its end, and returns how many have ended.
define i32 @take_turn(i32 %block, i32 %threads, i32 %order) {
start:
  store i32 %block, ptr @block
  store i32 0, ptr @finished
  br label %next
next:
  %count = phi i32 [0, %start], [%following, %next]
  %thread = xor i32 %count, %order
  store i32 %thread, ptr @thread
  %own = call ptr @own_fiber()
  call i32 @swapcontext(ptr @scheduler, ptr %own)
  %following = add i32 %count, 1
  %is_last = icmp eq i32 %following, %threads
  br i1 %is_last, label %done, label %next
done:
  %finished = load i32, ptr @finished
  ret i32 %finished
}
