; The thread pool that is linked into every model. The `@system.*` functions are in
; posix_threads.ll or windows_threads.ll, which is appended to this file.
;
; The caller of a launch is worker 0. Each worker owns an equal share of the tasks, so that it
; mostly reads what it wrote in the layer before. When it is done, it helps with the other shares.
;
; `epoch` is odd while a launch is open. A worker joins by raising `active` and then checking that
; the epoch still stands. The caller closes the epoch and then waits for `active` to fall. So the
; caller never waits for a worker that is asleep or late, and a late worker never sees half a job.
;
; Every function is `nounwind`, as the kernels are: LLVM's loader for Windows aborts on most
; layouts of unwind tables.

%Context = type {
  ptr,        ; 0  arena
  i64,        ; 1  threads: how many were asked for
  i64,        ; 2  workers: how many there are, the caller included
  i32,        ; 3  owner: the process that started them, or 0
  ptr,        ; 4  task: the kernel of the open launch
  ptr,        ; 5  buffers: its arguments
  [128 x i8], ; 6  mutex, larger than any system's
  [128 x i8], ; 7  wake: the condition that sleepers wait on
  i64,        ; 8  epoch: -2 tells the workers to leave
  i64,        ; 9  sleepers
  [128 x i8],
  i64,        ; 11 active
  [128 x i8],
  [0 x %Share] ; 13 one for each thread
}

%Share = type {
  i64,        ; 0  next task
  i64,        ; 1  end
  ptr,        ; 2  context
  i64,        ; 3  index
  ptr,        ; 4  thread
  [88 x i8]   ; so that no two counters share a cache line
}

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare void @qnnc_spin_hint()

define ptr @qnnc_create(i64 %threads, ptr %arena) nounwind {
  %end = getelementptr %Context, ptr null, i64 0, i32 13, i64 %threads
  %size = ptrtoint ptr %end to i64
  %context = call ptr @calloc(i64 1, i64 %size)
  %failed = icmp eq ptr %context, null
  br i1 %failed, label %done, label %fill
fill:
  store ptr %arena, ptr %context
  %threads.field = getelementptr %Context, ptr %context, i64 0, i32 1
  store i64 %threads, ptr %threads.field
  br label %done
done:
  ret ptr %context
}

; Starts the workers on the first run, and again on the first run after a fork. Returns the arena.
define ptr @qnnc_begin(ptr %context) nounwind {
entry:
  %threads.field = getelementptr %Context, ptr %context, i64 0, i32 1
  %workers.field = getelementptr %Context, ptr %context, i64 0, i32 2
  %owner.field = getelementptr %Context, ptr %context, i64 0, i32 3
  %threads = load i64, ptr %threads.field
  %is_parallel = icmp ugt i64 %threads, 1
  br i1 %is_parallel, label %check_owner, label %done
check_owner:
  %process = call i32 @system.process()
  %owner = load i32, ptr %owner.field
  %is_running = icmp eq i32 %process, %owner
  br i1 %is_running, label %done, label %reset
reset:
  store i32 %process, ptr %owner.field
  %mutex = getelementptr %Context, ptr %context, i64 0, i32 6
  %wake = getelementptr %Context, ptr %context, i64 0, i32 7
  %shares = getelementptr %Context, ptr %context, i64 0, i32 13
  %from = ptrtoint ptr %mutex to i64
  %to = ptrtoint ptr %shares to i64
  %size = sub i64 %to, %from
  call void @llvm.memset.p0.i64(ptr %mutex, i8 0, i64 %size, i1 false)
  call void @system.prepare(ptr %mutex, ptr %wake)
  br label %start
start:
  %index = phi i64 [ 1, %reset ], [ %following, %started ]
  %share = getelementptr %Share, ptr %shares, i64 %index
  %context.field = getelementptr %Share, ptr %share, i64 0, i32 2
  %index.field = getelementptr %Share, ptr %share, i64 0, i32 3
  %thread.field = getelementptr %Share, ptr %share, i64 0, i32 4
  store ptr %context, ptr %context.field
  store i64 %index, ptr %index.field
  ; Kernels keep their scratch on the stack, of which only glibc gives a thread enough by default.
  %has_started = call i1 @system.start(ptr %thread.field, i64 4194304, ptr @qnnc_worker, ptr %share)
  ; If the system has no more threads to give, those that started do all the work.
  br i1 %has_started, label %started, label %count
started:
  %following = add i64 %index, 1
  %has_all = icmp eq i64 %following, %threads
  br i1 %has_all, label %count, label %start
count:
  %workers = phi i64 [ %index, %start ], [ %following, %started ]
  store i64 %workers, ptr %workers.field
  br label %done
done:
  %arena = load ptr, ptr %context
  ret ptr %arena
}

; Calls task(buffers, index) for every index below `tasks`, and returns when all have finished.
define void @qnnc_launch(ptr %context, ptr %task, ptr %buffers, i64 %tasks) noinline nounwind {
entry:
  %workers.field = getelementptr %Context, ptr %context, i64 0, i32 2
  %workers = load i64, ptr %workers.field
  %parallelism = call i64 @llvm.umin.i64(i64 %workers, i64 %tasks)
  %is_parallel = icmp ugt i64 %parallelism, 1
  br i1 %is_parallel, label %divide, label %serial
serial:
  %serial_task = phi i64 [ 0, %entry ], [ %serial_next, %run_serially ]
  %is_left = icmp ult i64 %serial_task, %tasks
  br i1 %is_left, label %run_serially, label %done
run_serially:
  call void %task(ptr %buffers, i64 %serial_task)
  %serial_next = add i64 %serial_task, 1
  br label %serial
divide:
  %index = phi i64 [ 0, %entry ], [ %following, %divide ]
  %start = phi i64 [ 0, %entry ], [ %end, %divide ]
  %following = add i64 %index, 1
  %scaled = mul i64 %tasks, %following
  %end = udiv i64 %scaled, %workers
  %next.field = getelementptr %Context, ptr %context, i64 0, i32 13, i64 %index, i32 0
  %end.field = getelementptr %Context, ptr %context, i64 0, i32 13, i64 %index, i32 1
  store i64 %start, ptr %next.field
  store i64 %end, ptr %end.field
  %is_divided = icmp eq i64 %following, %workers
  br i1 %is_divided, label %open, label %divide
open:
  %task.field = getelementptr %Context, ptr %context, i64 0, i32 4
  %buffers.field = getelementptr %Context, ptr %context, i64 0, i32 5
  %epoch.field = getelementptr %Context, ptr %context, i64 0, i32 8
  %active.field = getelementptr %Context, ptr %context, i64 0, i32 11
  store ptr %task, ptr %task.field
  store ptr %buffers, ptr %buffers.field
  atomicrmw add ptr %epoch.field, i64 1 seq_cst
  call void @qnnc_wake_sleepers(ptr %context)
  call void @qnnc_work(ptr %context, i64 0)
  atomicrmw add ptr %epoch.field, i64 1 seq_cst
  br label %wait
wait:
  %spins = phi i64 [ 0, %open ], [ %more_spins, %spin ]
  %active = load atomic i64, ptr %active.field seq_cst, align 8
  %is_finished = icmp eq i64 %active, 0
  br i1 %is_finished, label %done, label %spin
spin:
  %more_spins = call i64 @qnnc_spin(i64 %spins)
  br label %wait
done:
  ret void
}

define void @qnnc_destroy(ptr %context) nounwind {
entry:
  %owner.field = getelementptr %Context, ptr %context, i64 0, i32 3
  %owner = load i32, ptr %owner.field
  %process = call i32 @system.process()
  %is_running = icmp eq i32 %process, %owner
  br i1 %is_running, label %dismiss, label %done
dismiss:
  %workers.field = getelementptr %Context, ptr %context, i64 0, i32 2
  %epoch.field = getelementptr %Context, ptr %context, i64 0, i32 8
  %workers = load i64, ptr %workers.field
  store atomic i64 -2, ptr %epoch.field seq_cst, align 8
  call void @qnnc_wake_sleepers(ptr %context)
  br label %next
next:
  %index = phi i64 [ 1, %dismiss ], [ %following, %join ]
  %is_left = icmp ult i64 %index, %workers
  br i1 %is_left, label %join, label %joined
join:
  %thread.field = getelementptr %Context, ptr %context, i64 0, i32 13, i64 %index, i32 4
  %thread = load ptr, ptr %thread.field
  call void @system.join(ptr %thread)
  %following = add i64 %index, 1
  br label %next
joined:
  %mutex = getelementptr %Context, ptr %context, i64 0, i32 6
  %wake = getelementptr %Context, ptr %context, i64 0, i32 7
  call void @system.dispose(ptr %mutex, ptr %wake)
  br label %done
done:
  call void @free(ptr %context)
  ret void
}

; Runs tasks until none is left: first from share `own`, and then from each of the others.
define internal void @qnnc_work(ptr %context, i64 %own) noinline nounwind {
entry:
  %workers.field = getelementptr %Context, ptr %context, i64 0, i32 2
  %task.field = getelementptr %Context, ptr %context, i64 0, i32 4
  %buffers.field = getelementptr %Context, ptr %context, i64 0, i32 5
  %workers = load i64, ptr %workers.field
  %task = load ptr, ptr %task.field
  %buffers = load ptr, ptr %buffers.field
  br label %visit
visit:
  %index = phi i64 [ %own, %entry ], [ %wrapped, %move_on ]
  %next.field = getelementptr %Context, ptr %context, i64 0, i32 13, i64 %index, i32 0
  %end.field = getelementptr %Context, ptr %context, i64 0, i32 13, i64 %index, i32 1
  %end = load i64, ptr %end.field
  br label %look
look:
  ; A plain load first, so that workers do not fight over the counter of a finished share.
  %next = load atomic i64, ptr %next.field monotonic, align 8
  %may_be_left = icmp ult i64 %next, %end
  br i1 %may_be_left, label %claim, label %move_on
claim:
  %claimed = atomicrmw add ptr %next.field, i64 1 monotonic
  %is_ours = icmp ult i64 %claimed, %end
  br i1 %is_ours, label %run, label %move_on
run:
  call void %task(ptr %buffers, i64 %claimed)
  br label %look
move_on:
  %following = add i64 %index, 1
  %is_past_last = icmp eq i64 %following, %workers
  %wrapped = select i1 %is_past_last, i64 0, i64 %following
  %has_seen_all = icmp eq i64 %wrapped, %own
  br i1 %has_seen_all, label %done, label %visit
done:
  ret void
}

define internal ptr @qnnc_worker(ptr %share) nounwind {
entry:
  %context.field = getelementptr %Share, ptr %share, i64 0, i32 2
  %index.field = getelementptr %Share, ptr %share, i64 0, i32 3
  %context = load ptr, ptr %context.field
  %index = load i64, ptr %index.field
  %epoch.field = getelementptr %Context, ptr %context, i64 0, i32 8
  %active.field = getelementptr %Context, ptr %context, i64 0, i32 11
  br label %idle
idle:
  %seen = phi i64 [ 0, %entry ], [ %epoch, %is_it_open ], [ %epoch, %leave ]
  %epoch = call i64 @qnnc_await_change(ptr %context, i64 %seen)
  %is_dismissed = icmp eq i64 %epoch, -2
  br i1 %is_dismissed, label %done, label %is_it_open
is_it_open:
  %is_open = trunc i64 %epoch to i1
  br i1 %is_open, label %join, label %idle
join:
  atomicrmw add ptr %active.field, i64 1 seq_cst
  %current = load atomic i64, ptr %epoch.field seq_cst, align 8
  %is_still_open = icmp eq i64 %current, %epoch
  br i1 %is_still_open, label %work, label %leave
work:
  call void @qnnc_work(ptr %context, i64 %index)
  br label %leave
leave:
  atomicrmw sub ptr %active.field, i64 1 seq_cst
  br label %idle
done:
  ret ptr null
}

; Returns the first epoch other than `seen`. It spins for some hundreds of microseconds, which
; bridges the gap between two layers, and then sleeps.
define internal i64 @qnnc_await_change(ptr %context, i64 %seen) nounwind {
entry:
  %mutex = getelementptr %Context, ptr %context, i64 0, i32 6
  %wake = getelementptr %Context, ptr %context, i64 0, i32 7
  %epoch.field = getelementptr %Context, ptr %context, i64 0, i32 8
  %sleepers.field = getelementptr %Context, ptr %context, i64 0, i32 9
  br label %look
look:
  %spins = phi i64 [ 0, %entry ], [ %more_spins, %spin ], [ 0, %awake ]
  %epoch = load atomic i64, ptr %epoch.field seq_cst, align 8
  %has_changed = icmp ne i64 %epoch, %seen
  br i1 %has_changed, label %done, label %spin
spin:
  %more_spins = call i64 @qnnc_spin(i64 %spins)
  %is_patient = icmp ult i64 %more_spins, 16384
  br i1 %is_patient, label %look, label %retire
retire:
  call void @system.lock(ptr %mutex)
  atomicrmw add ptr %sleepers.field, i64 1 seq_cst
  br label %look_again
look_again:
  %latest = load atomic i64, ptr %epoch.field seq_cst, align 8
  %is_unchanged = icmp eq i64 %latest, %seen
  br i1 %is_unchanged, label %sleep, label %awake
sleep:
  call void @system.sleep(ptr %wake, ptr %mutex)
  br label %look_again
awake:
  atomicrmw sub ptr %sleepers.field, i64 1 seq_cst
  call void @system.unlock(ptr %mutex)
  br label %look
done:
  ret i64 %epoch
}

define internal void @qnnc_wake_sleepers(ptr %context) nounwind {
  %sleepers.field = getelementptr %Context, ptr %context, i64 0, i32 9
  %sleepers = load atomic i64, ptr %sleepers.field seq_cst, align 8
  %is_anyone_asleep = icmp ne i64 %sleepers, 0
  br i1 %is_anyone_asleep, label %broadcast, label %done
broadcast:
  %mutex = getelementptr %Context, ptr %context, i64 0, i32 6
  %wake = getelementptr %Context, ptr %context, i64 0, i32 7
  call void @system.lock(ptr %mutex)
  call void @system.wake_all(ptr %wake)
  call void @system.unlock(ptr %mutex)
  br label %done
done:
  ret void
}

; Waits a moment, and returns the count of such waits. Now and then it gives up the core, in case
; the thread that it waits for has none.
define internal i64 @qnnc_spin(i64 %spins) nounwind {
  %more_spins = add i64 %spins, 1
  %phase = and i64 %more_spins, 1023
  %is_due = icmp eq i64 %phase, 0
  br i1 %is_due, label %yield, label %hint
yield:
  call void @system.yield()
  ret i64 %more_spins
hint:
  call void @qnnc_spin_hint()
  ret i64 %more_spins
}
