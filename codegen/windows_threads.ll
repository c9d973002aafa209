; The thread pool's calls to Windows. posix_threads.ll has the same functions.

declare i32 @GetCurrentProcessId()
declare i32 @SwitchToThread()
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @WaitForSingleObject(ptr, i32)
declare i32 @CloseHandle(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeAllConditionVariable(ptr)

define internal i32 @system.process() nounwind {
  %process = call i32 @GetCurrentProcessId()
  ret i32 %process
}

define internal void @system.yield() nounwind {
  call i32 @SwitchToThread()
  ret void
}

define internal i1 @system.start(ptr %thread, i64 %stack_bytes, ptr %work, ptr %argument) nounwind {
  ; The flag is STACK_SIZE_PARAM_IS_A_RESERVATION, without which all of it would be committed.
  %handle = call ptr @CreateThread(ptr null, i64 %stack_bytes, ptr %work, ptr %argument,
                                   i32 u0x10000, ptr null)
  store ptr %handle, ptr %thread
  %has_started = icmp ne ptr %handle, null
  ret i1 %has_started
}

define internal void @system.join(ptr %handle) nounwind {
  call i32 @WaitForSingleObject(ptr %handle, i32 -1) ; INFINITE
  call i32 @CloseHandle(ptr %handle)
  ret void
}

; A lock or a condition of zeros is ready, and holds nothing to release.
define internal void @system.prepare(ptr %mutex, ptr %condition) nounwind {
  ret void
}

define internal void @system.dispose(ptr %mutex, ptr %condition) nounwind {
  ret void
}

define internal void @system.lock(ptr %mutex) nounwind {
  call void @AcquireSRWLockExclusive(ptr %mutex)
  ret void
}

define internal void @system.unlock(ptr %mutex) nounwind {
  call void @ReleaseSRWLockExclusive(ptr %mutex)
  ret void
}

define internal void @system.sleep(ptr %condition, ptr %mutex) nounwind {
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 -1, i32 0) ; INFINITE
  ret void
}

define internal void @system.wake_all(ptr %condition) nounwind {
  call void @WakeAllConditionVariable(ptr %condition)
  ret void
}
