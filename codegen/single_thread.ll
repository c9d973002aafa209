; Stands in for thread_pool.ll where there are no threads. A context is only its arena pointer.

declare ptr @malloc(%size_t)
declare void @free(ptr)

define ptr @qnnc_create(i64 %threads, ptr %arena) {
  %context = call ptr @malloc(%size_t 8)
  %failed = icmp eq ptr %context, null
  br i1 %failed, label %done, label %fill
fill:
  store ptr %arena, ptr %context
  br label %done
done:
  ret ptr %context
}

define ptr @qnnc_begin(ptr %context) {
  %arena = load ptr, ptr %context
  ret ptr %arena
}

define void @qnnc_launch(ptr %context, ptr %task, ptr %buffers, i64 %tasks) noinline {
entry:
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %run ]
  %is_left = icmp ult i64 %index, %tasks
  br i1 %is_left, label %run, label %done
run:
  call void %task(ptr %buffers, i64 %index)
  %following = add i64 %index, 1
  br label %next
done:
  ret void
}

define void @qnnc_destroy(ptr %context) {
  call void @free(ptr %context)
  ret void
}
