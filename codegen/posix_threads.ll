; The thread pool's calls to Linux and macOS. windows_threads.ll has the same functions.

declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_destroy(ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_destroy(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

define internal i32 @system.process() nounwind {
  %process = call i32 @getpid()
  ret i32 %process
}

define internal void @system.yield() nounwind {
  call i32 @sched_yield()
  ret void
}

; Returns whether a thread now runs work(argument). Its handle is stored at `thread`.
define internal i1 @system.start(ptr %thread, i64 %stack_bytes, ptr %work, ptr %argument) nounwind {
  %attributes = alloca [128 x i8], align 16
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 %stack_bytes)
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %work, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %has_started = icmp eq i32 %error, 0
  ret i1 %has_started
}

define internal void @system.join(ptr %handle) nounwind {
  call i32 @pthread_join(ptr %handle, ptr null)
  ret void
}

; Both are zeroed already.
define internal void @system.prepare(ptr %mutex, ptr %condition) nounwind {
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define internal void @system.dispose(ptr %mutex, ptr %condition) nounwind {
  call i32 @pthread_cond_destroy(ptr %condition)
  call i32 @pthread_mutex_destroy(ptr %mutex)
  ret void
}

define internal void @system.lock(ptr %mutex) nounwind {
  call i32 @pthread_mutex_lock(ptr %mutex)
  ret void
}

define internal void @system.unlock(ptr %mutex) nounwind {
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal void @system.sleep(ptr %condition, ptr %mutex) nounwind {
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  ret void
}

define internal void @system.wake_all(ptr %condition) nounwind {
  call i32 @pthread_cond_broadcast(ptr %condition)
  ret void
}
