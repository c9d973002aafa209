; The runs of a plan that neither branches nor decides sizes. api.ll says what this must define.

@plan.bytes = private constant %size_t 0

define internal i32 @plan.run(ptr %context, ptr %table, ptr %results, ptr %extents) #0 {
  %arena_bytes = load i64, ptr %extents
  %has_arena = call i1 @reserve(ptr %context, i64 %arena_bytes)
  br i1 %has_arena, label %run, label %exhausted
run:
  %size_count = load i32, ptr @model.size_count
  %is_fixed = icmp eq i32 %size_count, 0
  %inputs = getelementptr ptr, ptr %table, i32 1
  %arguments = select i1 %is_fixed, ptr %inputs, ptr %table
  %status = call i32 @execute(ptr %context, ptr %arguments, ptr %results)
  ret i32 %status
exhausted:
  ret i32 4
}

define void @api.stop(ptr %context) #0 {
  ret void
}
