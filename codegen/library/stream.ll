; The functions of stream.h, in terms of those of api.ll. A stream is an array of %State.
;
; stream.py adds the model's own facts:
;   %Shape                room for any tensor's shape
;   @stream.count         how many tensors the state has
;   @stream.inputs        the input that each is, and @stream.outputs the output that follows it
;   @stream.fill_sizes    puts the sizes that only the state has among the others
;   @stream.most_bytes    the most that a tensor may take

%Buffer = type { ptr, i64 } ; its memory and capacity

%State = type {
  i1,      ; 0  whether it has started
  %Shape,  ; 1  if so, its shape
  %Buffer, ; 2  and its contents
  %Buffer  ; 3  where a step writes, so that one that fails spoils nothing
}

define i32 @api.stream_new(ptr %result) #0 {
entry:
  %has_result = icmp ne ptr %result, null
  br i1 %has_result, label %allocate, label %invalid
allocate:
  %count = load i32, ptr @stream.count
  %end = getelementptr %State, ptr null, i32 %count
  %size = ptrtoint ptr %end to %size_t
  %stream = call ptr @malloc(%size_t %size)
  store ptr %stream, ptr %result
  %has_stream = icmp ne ptr %stream, null
  br i1 %has_stream, label %clear, label %exhausted
clear:
  call void @clear_fresh(ptr %stream, %size_t %size)
  ret i32 0
invalid:
  ret i32 2
exhausted:
  ret i32 4
}

define i32 @api.stream_step(
    ptr %stream, ptr %context, ptr %given_sizes, ptr %given_inputs, ptr %given_outputs) #0 {
entry:
  %count = load i32, ptr @stream.count
  %size_count = load i32, ptr @model.size_count
  %input_count = load i32, ptr @model.input_count
  %output_count = load i32, ptr @model.output_count
  %sizes = alloca i64, i32 %size_count
  %inputs = alloca ptr, i32 %input_count
  %outputs = alloca ptr, i32 %output_count
  %size_bytes = mul i32 %size_count, 8
  %has_sizes = call i1 @copy_given(ptr %sizes, ptr %given_sizes, i32 %size_bytes)
  %has_inputs = call i1 @copy_table(ptr %inputs, ptr %given_inputs, i32 %input_count)
  %has_outputs = call i1 @copy_table(ptr %outputs, ptr %given_outputs, i32 %output_count)
  %has_stream = icmp ne ptr %stream, null
  %has_tables = and i1 %has_inputs, %has_outputs
  %has_arrays = and i1 %has_tables, %has_sizes
  %has_all = and i1 %has_arrays, %has_stream
  br i1 %has_all, label %fill, label %refuse
fill:
  call void @stream.fill_sizes(ptr %stream, ptr %sizes)
  br label %prepare
prepare:
  %index = phi i32 [ 0, %fill ], [ %following, %prepared ]
  %readiness = call i32 @prepare(ptr %stream, i32 %index, ptr %sizes, ptr %inputs, ptr %outputs)
  %is_ready = icmp eq i32 %readiness, 0
  br i1 %is_ready, label %prepared, label %refuse
prepared:
  %following = add i32 %index, 1
  %are_ready = icmp eq i32 %following, %count
  br i1 %are_ready, label %run, label %prepare
run:
  %status = call i32 @api.run(ptr %context, ptr %sizes, ptr %inputs, ptr %outputs)
  %has_succeeded = icmp eq i32 %status, 0
  br i1 %has_succeeded, label %collect, label %done
collect:
  %collected = phi i32 [ 0, %run ], [ %another, %count_it ]
  %is_collected = call i1 @collect(ptr %stream, i32 %collected, ptr %context)
  br i1 %is_collected, label %count_it, label %refuse
count_it:
  %another = add i32 %collected, 1
  %are_collected = icmp eq i32 %another, %count
  br i1 %are_collected, label %keep, label %collect
keep:
  %kept = phi i32 [ 0, %count_it ], [ %next, %keep ]
  %state = getelementptr %State, ptr %stream, i32 %kept
  %shape = getelementptr %State, ptr %state, i32 0, i32 1
  %output.slot = getelementptr i32, ptr @stream.outputs, i32 %kept
  %output = load i32, ptr %output.slot
  call i32 @api.result_shape(ptr %context, i32 %output, ptr %shape)
  call void @advance(ptr %state)
  %next = add i32 %kept, 1
  %are_kept = icmp eq i32 %next, %count
  br i1 %are_kept, label %done, label %keep
done:
  ret i32 %status
refuse:
  %refusal = phi i32 [ 2, %entry ], [ %readiness, %prepare ], [ 4, %collect ]
  %has_context = icmp ne ptr %context, null
  br i1 %has_context, label %tell_context, label %refused
tell_context:
  call void @explain(ptr %context, ptr null)
  call void @conclude(ptr %context, i32 %refusal)
  br label %refused
refused:
  ret i32 %refusal
}

define i32 @api.stream_sizes(ptr %stream, ptr %sizes) #0 {
  %size_count = load i32, ptr @model.size_count
  %is_fixed = icmp eq i32 %size_count, 0
  %has_sizes = icmp ne ptr %sizes, null
  %has_enough = or i1 %has_sizes, %is_fixed
  %has_stream = icmp ne ptr %stream, null
  %has_all = and i1 %has_enough, %has_stream
  br i1 %has_all, label %fill, label %invalid
fill:
  call void @stream.fill_sizes(ptr %stream, ptr %sizes)
  ret i32 0
invalid:
  ret i32 2
}

define ptr @api.stream_state(ptr %stream, i32 %input, ptr %shape) #0 {
  %state = call ptr @state_of(ptr %stream, i32 %input)
  %exists = icmp ne ptr %state, null
  br i1 %exists, label %check, label %missing
check:
  %has_started = load i1, ptr %state
  br i1 %has_started, label %found, label %missing
found:
  %wants_shape = icmp ne ptr %shape, null
  br i1 %wants_shape, label %describe, label %done
describe:
  %own = getelementptr %State, ptr %state, i32 0, i32 1
  %shape_bytes = call i32 @shape_bytes(i32 %input)
  call i1 @copy_given(ptr %shape, ptr %own, i32 %shape_bytes)
  br label %done
done:
  %buffer = getelementptr %State, ptr %state, i32 0, i32 2
  %contents = load ptr, ptr %buffer
  ret ptr %contents
missing:
  ret ptr null
}

define i32 @api.stream_set_state(ptr %stream, i32 %input, ptr %given_shape, ptr %data) #0 {
entry:
  %shape = alloca %Shape
  %state = call ptr @state_of(ptr %stream, i32 %input)
  %exists = icmp ne ptr %state, null
  br i1 %exists, label %read_shape, label %invalid
read_shape:
  %shape_bytes = call i32 @shape_bytes(i32 %input)
  %has_shape = call i1 @copy_given(ptr %shape, ptr %given_shape, i32 %shape_bytes)
  br i1 %has_shape, label %check_shape, label %invalid
check_shape:
  %tensor = call ptr @api.input(i32 %input)
  %stated.field = getelementptr %Tensor, ptr %tensor, i32 0, i32 2
  %stated = load ptr, ptr %stated.field
  %fits = call i1 @admits(ptr %tensor, ptr %stated, ptr %shape)
  %bytes = call i64 @bytes_in(ptr %tensor, ptr %shape)
  %is_possible = icmp sge i64 %bytes, 0
  %is_valid = and i1 %fits, %is_possible
  br i1 %is_valid, label %check_data, label %refused
check_data:
  %has_data = icmp ne ptr %data, null
  %is_empty = icmp eq i64 %bytes, 0
  %has_enough = or i1 %has_data, %is_empty
  br i1 %has_enough, label %allocate, label %invalid
allocate:
  %buffer = getelementptr %State, ptr %state, i32 0, i32 3
  %memory = call ptr @room(ptr %buffer, i64 %bytes)
  %has_memory = icmp ne ptr %memory, null
  br i1 %has_memory, label %copy, label %exhausted
copy:
  call void @llvm.memcpy.p0.p0.i64(ptr %memory, ptr %data, i64 %bytes, i1 false)
  %own = getelementptr %State, ptr %state, i32 0, i32 1
  call i1 @copy_given(ptr %own, ptr %shape, i32 %shape_bytes)
  call void @advance(ptr %state)
  ret i32 0
invalid:
  ret i32 2
refused:
  ret i32 3
exhausted:
  ret i32 4
}

define void @api.stream_reset(ptr %stream) #0 {
entry:
  %count = load i32, ptr @stream.count
  %exists = icmp ne ptr %stream, null
  br i1 %exists, label %each, label %done
each:
  %index = phi i32 [ 0, %entry ], [ %following, %each ]
  %state = getelementptr %State, ptr %stream, i32 %index
  store i1 false, ptr %state
  %following = add i32 %index, 1
  %is_finished = icmp eq i32 %following, %count
  br i1 %is_finished, label %done, label %each
done:
  ret void
}

define void @api.stream_free(ptr %stream) #0 {
entry:
  %count = load i32, ptr @stream.count
  %exists = icmp ne ptr %stream, null
  br i1 %exists, label %each, label %done
each:
  %index = phi i32 [ 0, %entry ], [ %following, %each ]
  %current.field = getelementptr %State, ptr %stream, i32 %index, i32 2
  %current = load ptr, ptr %current.field
  call void @free(ptr %current)
  %spare.field = getelementptr %State, ptr %stream, i32 %index, i32 3
  %spare = load ptr, ptr %spare.field
  call void @free(ptr %spare)
  %following = add i32 %index, 1
  %is_finished = icmp eq i32 %following, %count
  br i1 %is_finished, label %done, label %each
done:
  call void @free(ptr %stream)
  ret void
}

; Puts the buffers of one tensor of the state among `inputs` and `outputs`, and returns a status.
define internal i32 @prepare(ptr %stream, i32 %index, ptr %sizes, ptr %inputs, ptr %outputs) #0 {
entry:
  %shape = alloca %Shape
  %state = getelementptr %State, ptr %stream, i32 %index
  %current.field = getelementptr %State, ptr %state, i32 0, i32 2
  %input.slot = getelementptr i32, ptr @stream.inputs, i32 %index
  %input = load i32, ptr %input.slot
  %tensor = call ptr @api.input(i32 %input)
  %sizes_status = call i32 @api.input_shape(ptr %sizes, i32 %input, ptr %shape)
  %has_sizes = icmp eq i32 %sizes_status, 0
  br i1 %has_sizes, label %choose, label %refused
choose:
  %has_started = load i1, ptr %state
  br i1 %has_started, label %compare, label %allocate
compare:
  %own = getelementptr %State, ptr %state, i32 0, i32 1
  %fits = call i1 @admits(ptr %tensor, ptr %shape, ptr %own)
  br i1 %fits, label %make_room, label %refused
allocate:
  %bytes = call i64 @bytes_in(ptr %tensor, ptr %shape)
  %zeros = call ptr @room(ptr %current.field, i64 %bytes)
  %has_zeros = icmp ne ptr %zeros, null
  br i1 %has_zeros, label %clear, label %exhausted
clear:
  call void @llvm.memset(ptr %zeros, i8 0, i64 %bytes, i1 false)
  br label %make_room
make_room:
  %current = load ptr, ptr %current.field
  %input.place = getelementptr ptr, ptr %inputs, i32 %input
  store ptr %current, ptr %input.place
  %output.slot = getelementptr i32, ptr @stream.outputs, i32 %index
  %output = load i32, ptr %output.slot
  %output.place = getelementptr ptr, ptr %outputs, i32 %output
  store ptr null, ptr %output.place
  %result = call ptr @api.output(i32 %output)
  %is_held = call i1 @is_held(ptr %result)
  br i1 %is_held, label %done, label %give_spare
give_spare:
  call i32 @api.output_shape(ptr %sizes, i32 %output, ptr %shape)
  %largest = call i64 @bytes_in(ptr %tensor, ptr %shape)
  %spare.field = getelementptr %State, ptr %state, i32 0, i32 3
  %spare = call ptr @room(ptr %spare.field, i64 %largest)
  store ptr %spare, ptr %output.place
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %done, label %exhausted
done:
  ret i32 0
refused:
  ret i32 3
exhausted:
  ret i32 4
}

; Copies a result that the context holds to the state's spare buffer, and returns whether it could.
define internal i1 @collect(ptr %stream, i32 %index, ptr %context) #0 {
entry:
  %shape = alloca %Shape
  %output.slot = getelementptr i32, ptr @stream.outputs, i32 %index
  %output = load i32, ptr %output.slot
  %tensor = call ptr @api.output(i32 %output)
  %is_held = call i1 @is_held(ptr %tensor)
  br i1 %is_held, label %make_room, label %done
make_room:
  call i32 @api.result_shape(ptr %context, i32 %output, ptr %shape)
  %bytes = call i64 @bytes_in(ptr %tensor, ptr %shape)
  %spare.field = getelementptr %State, ptr %stream, i32 %index, i32 3
  %spare = call ptr @room(ptr %spare.field, i64 %bytes)
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %copy, label %exhausted
copy:
  %data = call ptr @api.result_data(ptr %context, i32 %output)
  call void @llvm.memcpy.p0.p0.i64(ptr %spare, ptr %data, i64 %bytes, i1 false)
  br label %done
done:
  ret i1 true
exhausted:
  ret i1 false
}

; What was written to the spare buffer becomes the state.
define internal void @advance(ptr %state) #0 {
  %current.field = getelementptr %State, ptr %state, i32 0, i32 2
  %spare.field = getelementptr %State, ptr %state, i32 0, i32 3
  %current = load %Buffer, ptr %current.field
  %spare = load %Buffer, ptr %spare.field
  store %Buffer %spare, ptr %current.field
  store %Buffer %current, ptr %spare.field
  store i1 true, ptr %state
  ret void
}

; Null if there is no stream, or the input is no state.
define internal ptr @state_of(ptr %stream, i32 %input) #0 {
entry:
  %count = load i32, ptr @stream.count
  %exists = icmp ne ptr %stream, null
  br i1 %exists, label %each, label %missing
each:
  %index = phi i32 [ 0, %entry ], [ %following, %other ]
  %slot = getelementptr i32, ptr @stream.inputs, i32 %index
  %own = load i32, ptr %slot
  %is_it = icmp eq i32 %own, %input
  br i1 %is_it, label %found, label %other
other:
  %following = add i32 %index, 1
  %is_finished = icmp eq i32 %following, %count
  br i1 %is_finished, label %missing, label %each
found:
  %state = getelementptr %State, ptr %stream, i32 %index
  ret ptr %state
missing:
  ret ptr null
}

; The buffer's memory, with room for `bytes` and any contents, or null.
define internal ptr @room(ptr %buffer, i64 %bytes) #0 {
entry:
  %old = load ptr, ptr %buffer
  %capacity.field = getelementptr %Buffer, ptr %buffer, i32 0, i32 1
  %capacity = load i64, ptr %capacity.field
  %is_enough = icmp ult i64 %bytes, %capacity
  br i1 %is_enough, label %done, label %replace
replace:
  call void @free(ptr %old)
  ; A cache grows in every step, so it gets a quarter to spare. That also gives an empty one memory.
  %margin = lshr i64 %bytes, 2
  %ample = add i64 %bytes, %margin
  %wanted = add i64 %ample, 1
  %as_pointer = inttoptr i64 %wanted to ptr
  %size = ptrtoint ptr %as_pointer to %size_t
  %fresh = call ptr @malloc(%size_t %size)
  %is_granted = icmp ne ptr %fresh, null
  %granted = select i1 %is_granted, i64 %wanted, i64 0
  store ptr %fresh, ptr %buffer
  store i64 %granted, ptr %capacity.field
  ret ptr %fresh
done:
  ret ptr %old
}

; Whether `shape` has each size of `stated` that is not -1.
define internal i1 @admits(ptr %tensor, ptr %stated, ptr %shape) #0 {
entry:
  %rank.field = getelementptr %Tensor, ptr %tensor, i32 0, i32 3
  %rank = load i32, ptr %rank.field
  br label %next
next:
  %axis = phi i32 [ 0, %entry ], [ %following, %check ]
  %is_finished = icmp eq i32 %axis, %rank
  br i1 %is_finished, label %done, label %check
check:
  %wanted.slot = getelementptr i64, ptr %stated, i32 %axis
  %wanted = load i64, ptr %wanted.slot
  %size.slot = getelementptr i64, ptr %shape, i32 %axis
  %size = load i64, ptr %size.slot
  %is_open = icmp eq i64 %wanted, -1
  %is_equal = icmp eq i64 %wanted, %size
  %fits = or i1 %is_open, %is_equal
  %following = add i32 %axis, 1
  br i1 %fits, label %next, label %done
done:
  ret i1 %is_finished
}

; Of the tensor's elements in that shape. It is -1 if a size is negative, or no memory holds them.
define internal i64 @bytes_in(ptr %tensor, ptr %shape) #0 {
entry:
  %record = load %Tensor, ptr %tensor
  %rank = extractvalue %Tensor %record, 3
  %element_bytes = extractvalue %Tensor %record, 4
  %first = zext i32 %element_bytes to i64
  %most = load i64, ptr @stream.most_bytes
  br label %next
next:
  %axis = phi i32 [ 0, %entry ], [ %following, %multiply ]
  %bytes = phi i64 [ %first, %entry ], [ %product, %multiply ]
  %is_finished = icmp eq i32 %axis, %rank
  br i1 %is_finished, label %done, label %multiply
multiply:
  %size.slot = getelementptr i64, ptr %shape, i32 %axis
  %size = load i64, ptr %size.slot
  %pair = call { i64, i1 } @llvm.umul.with.overflow.i64(i64 %bytes, i64 %size)
  %product = extractvalue { i64, i1 } %pair, 0
  %has_overflowed = extractvalue { i64, i1 } %pair, 1
  %larger = call i64 @llvm.umax.i64(i64 %product, i64 %size)
  %is_too_large = icmp ugt i64 %larger, %most
  %is_impossible = or i1 %has_overflowed, %is_too_large
  %following = add i32 %axis, 1
  br i1 %is_impossible, label %impossible, label %next
done:
  ret i64 %bytes
impossible:
  ret i64 -1
}

define internal i32 @shape_bytes(i32 %input) #0 {
  %rank.field = getelementptr %Tensor, ptr @model.tensors, i32 %input, i32 3
  %rank = load i32, ptr %rank.field
  %bytes = mul i32 %rank, 8
  ret i32 %bytes
}

define internal i1 @copy_table(ptr %to, ptr %from, i32 %count) #0 {
  %end = getelementptr ptr, ptr null, i32 %count
  %bytes = ptrtoint ptr %end to i32
  %is_copied = call i1 @copy_given(ptr %to, ptr %from, i32 %bytes)
  ret i1 %is_copied
}

; Returns whether it could. `from` may be null if there is nothing to copy.
define internal i1 @copy_given(ptr %to, ptr %from, i32 %bytes) #0 {
  %exists = icmp ne ptr %from, null
  br i1 %exists, label %copy, label %missing
copy:
  call void @llvm.memcpy.p0.p0.i32(ptr %to, ptr %from, i32 %bytes, i1 false)
  ret i1 true
missing:
  %is_empty = icmp eq i32 %bytes, 0
  ret i1 %is_empty
}
