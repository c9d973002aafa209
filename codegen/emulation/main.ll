; The program that runs a model once under qemu. It is the same for every model.
;
; Standard input holds a request, and then the program's memory:
;
;   | table | fences | arena, weights and inputs | outputs: returned |
;
; The table holds the offsets of the arena, the weights, each input and each output. A fence is
; pages that are protected during the run: their offset, their size and their protection.

%Request = type <{
  i64,     ; 0  threads
  %size_t, ; 1  bytes of memory
  %size_t, ; 2  the offset of the bytes that are returned
  %size_t, ; 3  fences
  %size_t, ; 4  entries in the table
  %size_t  ; 5  the entry of the first output
}>

declare i32 @posix_memalign(ptr, %size_t, %size_t)
declare i32 @mprotect(ptr, %size_t, i32)
declare %size_t @read(i32, ptr, %size_t)
declare %size_t @write(i32, ptr, %size_t)
declare ptr @qnnc_create(i64, ptr)
declare i32 @qnnc_run(ptr, ptr, ptr, ptr)
declare void @qnnc_destroy(ptr)

; The exit status is the model's own, 100 if memory runs out, or 101 if a pipe breaks.
define i32 @main() {
entry:
  %request = alloca %Request, align 8
  %memory.slot = alloca ptr
  %request.end = getelementptr %Request, ptr %request, i32 1
  %has_request = call i1 @transfer(ptr @read, i32 0, ptr %request, ptr %request.end)
  br i1 %has_request, label %allocate, label %broken
allocate:
  %fields = load %Request, ptr %request
  %threads = extractvalue %Request %fields, 0
  %size = extractvalue %Request %fields, 1
  %kept = extractvalue %Request %fields, 2
  %fences = extractvalue %Request %fields, 3
  %entries = extractvalue %Request %fields, 4
  %first_output = extractvalue %Request %fields, 5
  %error = call i32 @posix_memalign(ptr %memory.slot, %size_t 65536, %size_t %size)
  %has_memory = icmp eq i32 %error, 0
  br i1 %has_memory, label %receive, label %exhausted
receive:
  %memory = load ptr, ptr %memory.slot
  %end = getelementptr i8, ptr %memory, %size_t %size
  %has_inputs = call i1 @transfer(ptr @read, i32 0, ptr %memory, ptr %end)
  br i1 %has_inputs, label %relocate, label %broken
relocate:
  %index = phi %size_t [ 0, %receive ], [ %following, %relocate ]
  %slot = getelementptr ptr, ptr %memory, %size_t %index
  %offset = load %size_t, ptr %slot
  %buffer = getelementptr i8, ptr %memory, %size_t %offset
  store ptr %buffer, ptr %slot
  %following = add %size_t %index, 1
  %is_relocated = icmp eq %size_t %following, %entries
  br i1 %is_relocated, label %protect, label %relocate
protect:
  %first_fence = getelementptr ptr, ptr %memory, %size_t %entries
  %is_protected = call i1 @raise_fences(ptr %memory, ptr %first_fence, %size_t %fences)
  br i1 %is_protected, label %create, label %exhausted
create:
  %arena = load ptr, ptr %memory
  %context = call ptr @qnnc_create(i64 %threads, ptr %arena)
  %has_context = icmp ne ptr %context, null
  br i1 %has_context, label %run, label %exhausted
run:
  %weights.slot = getelementptr ptr, ptr %memory, i32 1
  %weights = load ptr, ptr %weights.slot
  %inputs = getelementptr ptr, ptr %memory, i32 2
  %outputs = getelementptr ptr, ptr %memory, %size_t %first_output
  %status = call i32 @qnnc_run(ptr %context, ptr %weights, ptr %inputs, ptr %outputs)
  call void @qnnc_destroy(ptr %context)
  call i32 @mprotect(ptr %memory, %size_t %size, i32 3)
  %results = getelementptr i8, ptr %memory, %size_t %kept
  %has_replied = call i1 @transfer(ptr @write, i32 1, ptr %results, ptr %end)
  br i1 %has_replied, label %done, label %broken
done:
  ret i32 %status
exhausted:
  ret i32 100
broken:
  ret i32 101
}

define internal i1 @raise_fences(ptr %memory, ptr %fences, %size_t %count) {
entry:
  br label %next
next:
  %index = phi %size_t [ 0, %entry ], [ %following, %more ]
  %is_finished = icmp eq %size_t %index, %count
  br i1 %is_finished, label %done, label %more
more:
  %slot = getelementptr [3 x %size_t], ptr %fences, %size_t %index
  %size.slot = getelementptr %size_t, ptr %slot, i32 1
  %protection.slot = getelementptr %size_t, ptr %slot, i32 2
  %offset = load %size_t, ptr %slot
  %size = load %size_t, ptr %size.slot
  %protection = load i32, ptr %protection.slot ; its low half, on these little-endian CPUs
  %start = getelementptr i8, ptr %memory, %size_t %offset
  %error = call i32 @mprotect(ptr %start, %size_t %size, i32 %protection)
  %following = add %size_t %index, 1
  %is_raised = icmp eq i32 %error, 0
  br i1 %is_raised, label %next, label %done
done:
  ret i1 %is_finished
}

; Calls `read` or `write` until it has moved every byte, and returns whether it could.
define internal i1 @transfer(ptr %move, i32 %file, ptr %start, ptr %end) {
entry:
  %to = ptrtoint ptr %end to %size_t
  br label %next
next:
  %position = phi ptr [ %start, %entry ], [ %advanced, %more ]
  %from = ptrtoint ptr %position to %size_t
  %left = sub %size_t %to, %from
  %is_finished = icmp eq %size_t %left, 0
  br i1 %is_finished, label %done, label %more
more:
  %moved = call %size_t %move(i32 %file, ptr %position, %size_t %left)
  %advanced = getelementptr i8, ptr %position, %size_t %moved
  %has_moved = icmp sgt %size_t %moved, 0
  br i1 %has_moved, label %next, label %done
done:
  ret i1 %is_finished
}
