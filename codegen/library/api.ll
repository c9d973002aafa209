; The functions of header.h. Each @api.NAME is exported as PREFIX_NAME. Their attributes, #0, keep
; them to the baseline CPU, because they run before anything is known about this one.
;
; description.py adds the model's own facts:
;   %Extents              the arena's bytes, and then each tensor's shape followed by its bytes
;   %Results              a pointer for each output
;   @model.target         the name of its target
;   @model.tensors        the inputs and then the outputs
;   @model.resolve        checks the sizes, and fills the extents
;   @model.extent_starts  where each tensor's shape starts in those
;   @model.trim           drops the outputs' padding, and puts their true sizes in the extents
;   @model.index_error    the message for the first of the stray indices that is not 0, or null
;   @model.stray_slot     the place of their vector among the outputs of qnnc_run
;
; Either straight_runs.ll or steered_runs.ll adds @api.stop, and:
;   @plan.bytes           what it keeps in a context, which starts as zeros
;   @plan.run             runs the model on a table of the sizes and the inputs, and one of outputs
;
; The statuses are those of header.h: 1 CPU, 2 argument, 3 sizes, 4 memory, 5 failed, 6 index,
; 7 check, 8 too large, 9 stopped.

; The name, dtype, shape, rank, element bytes, variable axis, and whether the context holds it.
%Tensor = type { ptr, ptr, ptr, i32, i32, i32, i32 }

%Context = type {
  ptr,      ; 0  the thread pool's context, whose first word is the arena
  i64,      ; 1  the arena's bytes
  i1,       ; 2  whether the last run succeeded
  i32,      ; 3  its status
  ptr,      ; 4  why it failed, or null
  %Extents, ; 5  its extents
  %Results, ; 6  its outputs
  [0 x i64] ; 7  the plan's own
}

@qnnc.description = external constant i8
@qnnc.weights = external constant i8

; The `Internals` of runtime/library_file.py.
@internals = constant [6 x ptr] [
  ptr @qnnc.description, ptr @qnnc.weights, ptr @api.missing_feature,
  ptr @qnnc_create, ptr @qnnc_destroy, ptr @qnnc_run
]

@status.0 = private constant [8 x i8] c"success\00"
@status.1 = private constant [52 x i8] c"this CPU lacks a feature that the model's code uses\00"
@status.2 = private constant [60 x i8] c"a pointer is null or misaligned, or a count is out of range\00"
@status.3 = private constant [36 x i8] c"the model does not take these sizes\00"
@status.4 = private constant [14 x i8] c"out of memory\00"
@status.5 = private constant [17 x i8] c"the model failed\00"
@status.6 = private constant [25 x i8] c"an index is out of range\00"
@status.7 = private constant [35 x i8] c"the inputs fail a check of the run\00"
@status.8 = private constant [37 x i8] c"the run would pass a limit on memory\00"
@status.9 = private constant [20 x i8] c"the run was stopped\00"
@status.other = private constant [15 x i8] c"unknown status\00"
@statuses = private constant [11 x ptr] [
  ptr @status.0, ptr @status.1, ptr @status.2, ptr @status.3, ptr @status.4, ptr @status.5,
  ptr @status.6, ptr @status.7, ptr @status.8, ptr @status.9, ptr @status.other
]

@reused_result = private constant [80 x i8]
    c"a buffer lies in a result that the context holds; copy that before the next run\00"

declare ptr @malloc(%size_t)
declare void @free(ptr)
declare ptr @qnnc_create(i64, ptr)
declare i32 @qnnc_run(ptr, ptr, ptr, ptr)
declare void @qnnc_destroy(ptr)

define ptr @api.status_message(i32 %status) #0 {
  %index = call i32 @llvm.umin.i32(i32 %status, i32 10)
  %slot = getelementptr ptr, ptr @statuses, i32 %index
  %message = load ptr, ptr %slot
  ret ptr %message
}

define ptr @api.target() #0 {
  ret ptr @model.target
}

define ptr @api.input(i32 %index) #0 {
  %count = load i32, ptr @model.input_count
  %exists = icmp ult i32 %index, %count
  %tensor = getelementptr %Tensor, ptr @model.tensors, i32 %index
  %found = select i1 %exists, ptr %tensor, ptr null
  ret ptr %found
}

define ptr @api.output(i32 %index) #0 {
  %first = load i32, ptr @model.input_count
  %count = load i32, ptr @model.output_count
  %exists = icmp ult i32 %index, %count
  %number = add i32 %first, %index
  %tensor = getelementptr %Tensor, ptr @model.tensors, i32 %number
  %found = select i1 %exists, ptr %tensor, ptr null
  ret ptr %found
}

define ptr @api.size_name(i32 %index) #0 {
  %count = load i32, ptr @model.size_count
  %exists = icmp ult i32 %index, %count
  br i1 %exists, label %found, label %missing
found:
  %slot = getelementptr ptr, ptr @model.size_names, i32 %index
  %name = load ptr, ptr %slot
  ret ptr %name
missing:
  ret ptr null
}

define i32 @api.input_shape(ptr %sizes, i32 %index, ptr %shape) #0 {
  %tensor = call ptr @api.input(i32 %index)
  %status = call i32 @find_shape(ptr %sizes, ptr %tensor, i32 %index, ptr %shape)
  ret i32 %status
}

define i32 @api.output_shape(ptr %sizes, i32 %index, ptr %shape) #0 {
  %tensor = call ptr @api.output(i32 %index)
  %first = load i32, ptr @model.input_count
  %number = add i32 %first, %index
  %status = call i32 @find_shape(ptr %sizes, ptr %tensor, i32 %number, ptr %shape)
  ret i32 %status
}

define i32 @api.create(i32 %threads, ptr %result) #0 {
entry:
  %extents = alloca %Extents
  %has_result = icmp ne ptr %result, null
  br i1 %has_result, label %check_threads, label %invalid
check_threads:
  store ptr null, ptr %result
  %others = sub i32 %threads, 1
  %is_in_range = icmp ult i32 %others, 1024
  br i1 %is_in_range, label %check_cpu, label %invalid
check_cpu:
  %missing = call ptr @api.missing_feature()
  %is_supported = icmp eq ptr %missing, null
  br i1 %is_supported, label %allocate, label %unsupported
allocate:
  %plan = getelementptr %Context, ptr null, i32 0, i32 7
  %plan_bytes = load %size_t, ptr @plan.bytes
  %end = getelementptr i8, ptr %plan, %size_t %plan_bytes
  %size = ptrtoint ptr %end to %size_t
  %context = call ptr @malloc(%size_t %size)
  %has_context = icmp ne ptr %context, null
  br i1 %has_context, label %create_pool, label %exhausted
create_pool:
  call void @clear_fresh(ptr %context, %size_t %size)
  %wide_threads = zext i32 %threads to i64
  %pool = call ptr @qnnc_create(i64 %wide_threads, ptr null)
  store ptr %pool, ptr %context
  %has_pool = icmp ne ptr %pool, null
  br i1 %has_pool, label %is_it_fixed, label %drop_context
is_it_fixed:
  ; Without symbols the arena is known now. Only a run that decides a size can then need more.
  %is_known = call i32 @resolve(ptr null, ptr %extents)
  %is_fixed = icmp eq i32 %is_known, 0
  br i1 %is_fixed, label %reserve, label %done
reserve:
  %arena_bytes = load i64, ptr %extents
  %has_arena = call i1 @reserve(ptr %context, i64 %arena_bytes)
  br i1 %has_arena, label %done, label %drop_pool
done:
  store ptr %context, ptr %result
  ret i32 0
drop_pool:
  call void @qnnc_destroy(ptr %pool)
  br label %drop_context
drop_context:
  call void @free(ptr %context)
  br label %exhausted
unsupported:
  ret i32 1
invalid:
  ret i32 2
exhausted:
  ret i32 4
}

define i32 @api.run(ptr %context, ptr %sizes, ptr %inputs, ptr %outputs) #0 {
  %has_context = icmp ne ptr %context, null
  br i1 %has_context, label %run, label %invalid
run:
  call void @explain(ptr %context, ptr null)
  %status = call i32 @run(ptr %context, ptr %sizes, ptr %inputs, ptr %outputs)
  call void @conclude(ptr %context, i32 %status)
  ret i32 %status
invalid:
  ret i32 2
}

define i32 @api.result_shape(ptr %context, i32 %index, ptr %shape) #0 {
  %has_result = call i1 @has_result(ptr %context, i32 %index)
  %has_shape = icmp ne ptr %shape, null
  %has_both = and i1 %has_result, %has_shape
  br i1 %has_both, label %copy, label %invalid
copy:
  %extents = getelementptr %Context, ptr %context, i32 0, i32 5
  %first = load i32, ptr @model.input_count
  %number = add i32 %first, %index
  call void @copy_shape(ptr %extents, i32 %number, ptr %shape)
  ret i32 0
invalid:
  ret i32 2
}

define ptr @api.result_data(ptr %context, i32 %index) #0 {
  %has_result = call i1 @has_result(ptr %context, i32 %index)
  br i1 %has_result, label %found, label %missing
found:
  %slot = getelementptr %Context, ptr %context, i32 0, i32 6, i32 0, i32 %index
  %data = load ptr, ptr %slot
  ret ptr %data
missing:
  ret ptr null
}

define ptr @api.run_error(ptr %context) #0 {
  %has_context = icmp ne ptr %context, null
  br i1 %has_context, label %check_status, label %missing
check_status:
  %status.field = getelementptr %Context, ptr %context, i32 0, i32 3
  %status = load i32, ptr %status.field
  %has_failed = icmp ne i32 %status, 0
  br i1 %has_failed, label %found, label %missing
found:
  %reason.field = getelementptr %Context, ptr %context, i32 0, i32 4
  %reason = load ptr, ptr %reason.field
  %has_reason = icmp ne ptr %reason, null
  %general = call ptr @api.status_message(i32 %status)
  %message = select i1 %has_reason, ptr %reason, ptr %general
  ret ptr %message
missing:
  ret ptr null
}

define ptr @api.index_error(ptr %context) #0 {
  %has_context = icmp ne ptr %context, null
  br i1 %has_context, label %found, label %missing
found:
  %status.field = getelementptr %Context, ptr %context, i32 0, i32 3
  %status = load i32, ptr %status.field
  %is_about_index = icmp eq i32 %status, 6
  %reason = call ptr @api.run_error(ptr %context)
  %message = select i1 %is_about_index, ptr %reason, ptr null
  ret ptr %message
missing:
  ret ptr null
}

define void @api.destroy(ptr %context) #0 {
  %exists = icmp ne ptr %context, null
  br i1 %exists, label %release, label %done
release:
  %pool = load ptr, ptr %context
  %arena = load ptr, ptr %pool
  call void @qnnc_destroy(ptr %pool)
  call void @free_aligned(ptr %arena)
  call void @free(ptr %context)
  br label %done
done:
  ret void
}

define internal i32 @run(ptr %context, ptr %sizes, ptr %inputs, ptr %outputs) #0 {
entry:
  %input_count = load i32, ptr @model.input_count
  %output_count = load i32, ptr @model.output_count
  %true_size_count = load i32, ptr @model.true_size_count
  %true_sizes = alloca i64, i32 %true_size_count
  %check_count = load i32, ptr @model.check_count
  %strays = alloca i64, i32 %check_count
  %tensor_count = add i32 %input_count, %output_count
  %table_length = add i32 %tensor_count, 3
  ; The sizes, the inputs, the outputs, the true sizes and the stray indices.
  %table = alloca ptr, i32 %table_length
  %extents = getelementptr %Context, ptr %context, i32 0, i32 5
  %sizes_status = call i32 @resolve(ptr %sizes, ptr %extents)
  %has_sizes = icmp eq i32 %sizes_status, 0
  br i1 %has_sizes, label %check_buffers, label %refused
check_buffers:
  store ptr %sizes, ptr %table
  %buffers = getelementptr ptr, ptr %table, i32 1
  %has_inputs = call i1 @gather(ptr %inputs, i32 0, i32 %input_count, ptr %extents, ptr %buffers)
  %has_outputs = call i1 @gather(
      ptr %outputs, i32 %input_count, i32 %output_count, ptr %extents, ptr %buffers)
  %has_buffers = and i1 %has_inputs, %has_outputs
  br i1 %has_buffers, label %check_overlap, label %invalid
check_overlap:
  %is_reused = call i1 @any_in_arena(ptr %context, ptr %buffers, i32 %tensor_count)
  br i1 %is_reused, label %reused, label %run
reused:
  call void @explain(ptr %context, ptr @reused_result)
  ret i32 2
run:
  %results = getelementptr ptr, ptr %buffers, i32 %input_count
  ; Only a model with padded outputs has this one. In any other, the stray indices take its place.
  %last = getelementptr ptr, ptr %buffers, i32 %tensor_count
  store ptr %true_sizes, ptr %last
  %stray_slot = load i32, ptr @model.stray_slot
  %strays.slot = getelementptr ptr, ptr %results, i32 %stray_slot
  store ptr %strays, ptr %strays.slot
  %status = call i32 @plan.run(ptr %context, ptr %table, ptr %results, ptr %extents)
  %has_succeeded = icmp eq i32 %status, 0
  br i1 %has_succeeded, label %check_indices, label %failed
check_indices:
  %index_error = call ptr @model.index_error(ptr %strays)
  %are_in_range = icmp eq ptr %index_error, null
  br i1 %are_in_range, label %trim, label %out_of_range
out_of_range:
  call void @explain(ptr %context, ptr %index_error)
  ret i32 6
trim:
  call void @model.trim(ptr %results, ptr %true_sizes, ptr %extents)
  %kept = getelementptr %Context, ptr %context, i32 0, i32 6
  %end = getelementptr %Results, ptr null, i32 1
  %bytes = ptrtoint ptr %end to i32
  call void @llvm.memcpy.p0.p0.i32(ptr %kept, ptr %results, i32 %bytes, i1 false)
  ret i32 0
failed:
  ret i32 %status
refused:
  ret i32 %sizes_status
invalid:
  ret i32 2
}

; Calls the model's own code, and returns a status.
define internal i32 @execute(ptr %context, ptr %arguments, ptr %results) #0 {
  %pool = load ptr, ptr %context
  %outcome = call i32 @qnnc_run(ptr %pool, ptr @qnnc.weights, ptr %arguments, ptr %results)
  %has_succeeded = icmp eq i32 %outcome, 0
  %status = select i1 %has_succeeded, i32 0, i32 5
  ret i32 %status
}

; `reason` says more than the run's status will, or is null.
define internal void @explain(ptr %context, ptr %reason) #0 {
  %reason.field = getelementptr %Context, ptr %context, i32 0, i32 4
  store ptr %reason, ptr %reason.field
  ret void
}

define internal void @conclude(ptr %context, i32 %status) #0 {
  %has_succeeded = icmp eq i32 %status, 0
  %has_result.field = getelementptr %Context, ptr %context, i32 0, i32 2
  store i1 %has_succeeded, ptr %has_result.field
  %status.field = getelementptr %Context, ptr %context, i32 0, i32 3
  store i32 %status, ptr %status.field
  ret void
}

define internal i1 @has_result(ptr %context, i32 %index) #0 {
  %tensor = call ptr @api.output(i32 %index)
  %has_tensor = icmp ne ptr %tensor, null
  %has_context = icmp ne ptr %context, null
  %has_both = and i1 %has_tensor, %has_context
  br i1 %has_both, label %check_run, label %missing
check_run:
  %has_result.field = getelementptr %Context, ptr %context, i32 0, i32 2
  %has_result = load i1, ptr %has_result.field
  ret i1 %has_result
missing:
  ret i1 false
}

define internal i1 @is_held(ptr %tensor) #0 {
  %field = getelementptr %Tensor, ptr %tensor, i32 0, i32 6
  %flag = load i32, ptr %field
  %is_held = icmp ne i32 %flag, 0
  ret i1 %is_held
}

; It is volatile so that LLVM makes no calloc of this and a malloc, which a minimal libc lacks.
define internal void @clear_fresh(ptr %memory, %size_t %size) #0 {
  call void @llvm.memset(ptr %memory, i8 0, %size_t %size, i1 true)
  ret void
}

; Fills the extents, and returns a status.
define internal i32 @resolve(ptr %sizes, ptr %extents) #0 {
  %size_count = load i32, ptr @model.size_count
  %needs_sizes = icmp ne i32 %size_count, 0
  %is_null = icmp eq ptr %sizes, null
  %lacks_sizes = and i1 %needs_sizes, %is_null
  br i1 %lacks_sizes, label %invalid, label %compute
compute:
  %is_valid = call i1 @model.resolve(ptr %sizes, ptr %extents)
  %status = select i1 %is_valid, i32 0, i32 3
  ret i32 %status
invalid:
  ret i32 2
}

; `tensor` is null, or the one of that `number` in @model.tensors.
define internal i32 @find_shape(ptr %sizes, ptr %tensor, i32 %number, ptr %shape) #0 {
entry:
  %extents = alloca %Extents
  %has_tensor = icmp ne ptr %tensor, null
  %has_shape = icmp ne ptr %shape, null
  %has_both = and i1 %has_tensor, %has_shape
  br i1 %has_both, label %check_sizes, label %done
check_sizes:
  %sizes_status = call i32 @resolve(ptr %sizes, ptr %extents)
  %has_sizes = icmp eq i32 %sizes_status, 0
  br i1 %has_sizes, label %copy, label %done
copy:
  call void @copy_shape(ptr %extents, i32 %number, ptr %shape)
  br label %done
done:
  %status = phi i32 [ 2, %entry ], [ %sizes_status, %check_sizes ], [ 0, %copy ]
  ret i32 %status
}

define internal void @copy_shape(ptr %extents, i32 %number, ptr %shape) #0 {
  %found = call ptr @shape_within(ptr %extents, i32 %number)
  %rank.field = getelementptr %Tensor, ptr @model.tensors, i32 %number, i32 3
  %rank = load i32, ptr %rank.field
  %bytes = mul i32 %rank, 8
  call void @llvm.memcpy.p0.p0.i32(ptr %shape, ptr %found, i32 %bytes, i1 false)
  ret void
}

define internal ptr @shape_within(ptr %extents, i32 %number) #0 {
  %start.slot = getelementptr i32, ptr @model.extent_starts, i32 %number
  %start = load i32, ptr %start.slot
  %shape = getelementptr i64, ptr %extents, i32 %start
  ret ptr %shape
}

; Copies the caller's buffers for `count` tensors from number `first` on, to those places in
; `buffers`. Returns whether each is aligned for its elements, and is null only if it is empty.
; One that the context holds must be null, so that nobody reads a buffer that nothing has filled.
define internal i1 @gather(ptr %given, i32 %first, i32 %count, ptr %extents, ptr %buffers) #0 {
entry:
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %following, %check ]
  %is_finished = icmp eq i32 %index, %count
  %lacks_array = icmp eq ptr %given, null
  %must_stop = or i1 %is_finished, %lacks_array
  br i1 %must_stop, label %done, label %check
check:
  %number = add i32 %first, %index
  %source = getelementptr ptr, ptr %given, i32 %index
  %buffer = load ptr, ptr %source
  %place = getelementptr ptr, ptr %buffers, i32 %number
  store ptr %buffer, ptr %place
  %tensor.slot = getelementptr %Tensor, ptr @model.tensors, i32 %number
  %tensor = load %Tensor, ptr %tensor.slot
  %rank = extractvalue %Tensor %tensor, 3
  %element_bytes = extractvalue %Tensor %tensor, 4
  %shape = call ptr @shape_within(ptr %extents, i32 %number)
  %bytes.slot = getelementptr i64, ptr %shape, i32 %rank
  %bytes = load i64, ptr %bytes.slot
  %is_empty = icmp eq i64 %bytes, 0
  %exists = icmp ne ptr %buffer, null
  %is_enough = or i1 %exists, %is_empty
  %address = ptrtoint ptr %buffer to i32
  %mask = sub i32 %element_bytes, 1
  %misalignment = and i32 %address, %mask
  %is_aligned = icmp eq i32 %misalignment, 0
  %can_be_used = and i1 %is_enough, %is_aligned
  %is_held = call i1 @is_held(ptr %tensor.slot)
  %is_absent = xor i1 %exists, true
  %is_usable = select i1 %is_held, i1 %is_absent, i1 %can_be_used
  %following = add i32 %index, 1
  br i1 %is_usable, label %next, label %done
done:
  %are_usable = phi i1 [ %is_finished, %next ], [ false, %check ]
  ret i1 %are_usable
}

; A run would overwrite or free such a buffer while it reads it.
define internal i1 @any_in_arena(ptr %context, ptr %buffers, i32 %count) #0 {
entry:
  %pool = load ptr, ptr %context
  %arena = load ptr, ptr %pool
  %start = ptrtoint ptr %arena to i64
  %capacity.field = getelementptr %Context, ptr %context, i32 0, i32 1
  %capacity = load i64, ptr %capacity.field
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %following, %check ]
  %is_left = icmp ult i32 %index, %count
  br i1 %is_left, label %check, label %done
check:
  %slot = getelementptr ptr, ptr %buffers, i32 %index
  %buffer = load ptr, ptr %slot
  %address = ptrtoint ptr %buffer to i64
  %offset = sub i64 %address, %start
  %is_within = icmp ult i64 %offset, %capacity
  %following = add i32 %index, 1
  br i1 %is_within, label %done, label %next
done:
  ret i1 %is_left
}

; Of `blocks` blocks of `padded` bytes, moves the first `kept` bytes of each end to end.
define internal void @close_up(ptr %buffer, i64 %blocks, i64 %padded, i64 %kept) #0 {
entry:
  br label %next
next:
  %index = phi i64 [ 1, %entry ], [ %following, %move ]
  %is_left = icmp ult i64 %index, %blocks
  br i1 %is_left, label %move, label %done
move:
  %old_offset = mul i64 %index, %padded
  %new_offset = mul i64 %index, %kept
  %from = getelementptr i8, ptr %buffer, i64 %old_offset
  %to = getelementptr i8, ptr %buffer, i64 %new_offset
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %kept, i1 false)
  %following = add i64 %index, 1
  br label %next
done:
  ret void
}

; Grows the arena to `bytes`, and returns whether it could. What it held may be lost.
define internal i1 @reserve(ptr %context, i64 %bytes) #0 {
entry:
  %capacity.field = getelementptr %Context, ptr %context, i32 0, i32 1
  %capacity = load i64, ptr %capacity.field
  %is_enough = icmp ule i64 %bytes, %capacity
  br i1 %is_enough, label %done, label %replace
replace:
  %pool = load ptr, ptr %context
  %old = load ptr, ptr %pool
  call void @free_aligned(ptr %old)
  store ptr null, ptr %pool
  store i64 0, ptr %capacity.field
  %fresh = call ptr @allocate_aligned(i64 %bytes)
  %is_granted = icmp ne ptr %fresh, null
  br i1 %is_granted, label %keep, label %done
keep:
  store ptr %fresh, ptr %pool
  store i64 %bytes, ptr %capacity.field
  br label %done
done:
  %has_arena = phi i1 [ true, %entry ], [ false, %replace ], [ true, %keep ]
  ret i1 %has_arena
}

; At a multiple of 128, or null. The systems share no call for that, so the address that malloc gave
; is kept just before the memory.
define internal ptr @allocate_aligned(i64 %bytes) #0 {
  %padded = add i64 %bytes, 128
  %as_pointer = inttoptr i64 %padded to ptr ; narrows it where size_t has 32 bits
  %size = ptrtoint ptr %as_pointer to %size_t
  %block = call ptr @malloc(%size_t %size)
  %is_granted = icmp ne ptr %block, null
  br i1 %is_granted, label %align, label %refused
align:
  %address = ptrtoint ptr %block to i64
  %excess = and i64 %address, 127
  %gap = sub i64 128, %excess
  %memory = getelementptr i8, ptr %block, i64 %gap
  %block.slot = getelementptr ptr, ptr %memory, i64 -1
  store ptr %block, ptr %block.slot
  ret ptr %memory
refused:
  ret ptr null
}

define internal void @free_aligned(ptr %memory) #0 {
  %exists = icmp ne ptr %memory, null
  br i1 %exists, label %release, label %done
release:
  %block.slot = getelementptr ptr, ptr %memory, i64 -1
  %block = load ptr, ptr %block.slot
  call void @free(ptr %block)
  br label %done
done:
  ret void
}
