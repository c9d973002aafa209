; The runs of a steered plan, as runtime/steered_runs.py makes them. api.ll says what this must
; define, and artifact/steering.py what the vector of sizes holds. The outputs that the context
; holds lie after the arena, in the same allocation.
;
; steering.py adds the model's own facts:
;   %Given, %Decided   a number for each of the inputs' symbols, and for each decided size
;   %Values, %Text     room for the values of all the formulas in messages, and for any message
;   @steering.count    how many sizes are decided
;   @steering.spare    the bytes that wider rooms may cost
;   @steering.lay_out  places the held outputs for some rooms, and returns all the bytes, or -1
;   @steering.widen    raises rooms to the most that their sizes can be, and returns if it could
;   @steering.shapes   puts the held outputs' shapes in the extents
;   @steering.values   evaluates the formulas
;   @steering.checks   a %Message for each check
;   @steering.limits   one for a run that is too large, and then one that blames each decided size

%Vector = type { %Given, %Decided, %Decided, i64, i64, i64 }

%Plan = type {
  %Vector,  ; 0  it lives here so that @api.stop can reach it
  %Decided, ; 1  the rooms, which only grow, so that later runs seldom need a second try
  %Text     ; 2  why the last run failed
}

%Message = type { ptr, i32 }   ; its parts, and the status that goes with it
%Part = type { ptr, i32, i32 } ; text, its length, and the value that follows it, or -1 at the end

@plan.bytes = private constant %size_t
    ptrtoint (ptr getelementptr (%Plan, ptr null, i32 1) to %size_t)

define internal i32 @plan.run(ptr %context, ptr %table, ptr %results, ptr %extents) #0 {
entry:
  %needed = alloca %Decided
  call void @clear_sizes(ptr %needed)
  %vector = getelementptr %Context, ptr %context, i32 0, i32 7
  %decided = getelementptr %Vector, ptr %vector, i32 0, i32 1
  %fault.field = getelementptr %Vector, ptr %vector, i32 0, i32 3
  call void @set_stop(ptr %context, i32 0)
  %sizes = load ptr, ptr %table
  %size_count = load i32, ptr @model.size_count
  %size_bytes = mul i32 %size_count, 8
  call void @llvm.memcpy.p0.p0.i32(ptr %vector, ptr %sizes, i32 %size_bytes, i1 false)
  store ptr %vector, ptr %table
  call void @clear_sizes(ptr %decided)
  br label %make_room
make_room:
  %was_tight = phi i1 [ false, %entry ], [ %is_tight, %returned ]
  %grows_again = call i1 @note_needs(ptr %needed, ptr %decided)
  %ample_status = call i32 @take_ample_rooms(ptr %context, ptr %needed, ptr %results)
  %is_ample = icmp eq i32 %ample_status, 0
  br i1 %is_ample, label %ready, label %consider_less
consider_less:
  ; Without room to spare, each step of a loop would take a new try.
  %is_hopeless = and i1 %was_tight, %grows_again
  br i1 %is_hopeless, label %no_room, label %take_less
take_less:
  %tight_status = call i32 @take_rooms(ptr %context, ptr %needed, ptr %results)
  %fits = icmp eq i32 %tight_status, 0
  br i1 %fits, label %ready, label %no_room
ready:
  %is_tight = phi i1 [ %was_tight, %make_room ], [ true, %take_less ]
  call void @clear_sizes(ptr %decided)
  call void @llvm.memset(ptr %fault.field, i8 0, i32 16, i1 false) ; and the stray index
  %status = call i32 @execute(ptr %context, ptr %table, ptr %results)
  %has_returned = icmp eq i32 %status, 0
  br i1 %has_returned, label %returned, label %failed
returned:
  %fault = load i64, ptr %fault.field
  switch i64 %fault, label %complain [ i64 0, label %done
                                       i64 1, label %make_room
                                       i64 2, label %stopped ]
done:
  call void @steering.shapes(ptr %vector, ptr %extents)
  ret i32 0
complain:
  %check = sub i64 %fault, 3
  %message = getelementptr %Message, ptr @steering.checks, i64 %check
  %complaint = call i32 @complain(ptr %context, ptr %message)
  ret i32 %complaint
no_room:
  %lack = phi i32 [ %ample_status, %consider_less ], [ %tight_status, %take_less ]
  %is_too_large = icmp eq i32 %lack, 8
  br i1 %is_too_large, label %too_large, label %exhausted
too_large:
  call void @copy_sizes(ptr %decided, ptr %needed)
  %culprit = call ptr @blame_largest(ptr %needed)
  %refusal = call i32 @complain(ptr %context, ptr %culprit)
  ret i32 %refusal
exhausted:
  ret i32 4
failed:
  ret i32 %status
stopped:
  ret i32 9
}

define void @api.stop(ptr %context) #0 {
  %exists = icmp ne ptr %context, null
  br i1 %exists, label %stop, label %done
stop:
  call void @set_stop(ptr %context, i32 1)
  br label %done
done:
  ret void
}

; Half of the slot will do, and that needs no lock on any CPU.
define internal void @set_stop(ptr %context, i32 %flag) #0 {
  %vector = getelementptr %Context, ptr %context, i32 0, i32 7
  %stop.field = getelementptr %Vector, ptr %vector, i32 0, i32 5
  store atomic i32 %flag, ptr %stop.field monotonic, align 4
  ret void
}

; Raises each need to its size, and to 1. Returns whether one rose that had risen before.
define internal i1 @note_needs(ptr %needed, ptr %decided) #0 {
entry:
  %count = load i32, ptr @steering.count
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %following, %raise ]
  %has_any = phi i1 [ false, %entry ], [ %has_any_now, %raise ]
  %is_left = icmp ult i32 %index, %count
  br i1 %is_left, label %raise, label %done
raise:
  %need.slot = getelementptr i64, ptr %needed, i32 %index
  %old = load i64, ptr %need.slot
  %size.slot = getelementptr i64, ptr %decided, i32 %index
  %size = load i64, ptr %size.slot
  %larger = call i64 @llvm.smax.i64(i64 %old, i64 %size)
  %new = call i64 @llvm.smax.i64(i64 %larger, i64 1)
  store i64 %new, ptr %need.slot
  %had_risen = icmp sgt i64 %old, 1
  %rises = icmp sgt i64 %new, %old
  %rises_again = and i1 %had_risen, %rises
  %has_any_now = or i1 %has_any, %rises_again
  %following = add i32 %index, 1
  br label %next
done:
  ret i1 %has_any
}

; The needs, rounded up to powers of two. The context's own rooms count too, unless they are too
; much for this run. Returns a status.
define internal i32 @take_ample_rooms(ptr %context, ptr %needed, ptr %results) #0 {
entry:
  %rounded = alloca %Decided
  %merged = alloca %Decided
  %count = load i32, ptr @steering.count
  %plan = getelementptr %Context, ptr %context, i32 0, i32 7
  %kept = getelementptr %Plan, ptr %plan, i32 0, i32 1
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %following, %round ]
  %is_left = icmp ult i32 %index, %count
  br i1 %is_left, label %round, label %take_merged
round:
  %need.slot = getelementptr i64, ptr %needed, i32 %index
  %need = load i64, ptr %need.slot
  %last = sub i64 %need, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 false)
  %bits = sub i64 64, %zeros
  %power = shl i64 1, %bits
  %rounded.slot = getelementptr i64, ptr %rounded, i32 %index
  store i64 %power, ptr %rounded.slot
  %kept.slot = getelementptr i64, ptr %kept, i32 %index
  %old = load i64, ptr %kept.slot
  %larger = call i64 @llvm.smax.i64(i64 %old, i64 %power)
  %merged.slot = getelementptr i64, ptr %merged, i32 %index
  store i64 %larger, ptr %merged.slot
  %following = add i32 %index, 1
  br label %next
take_merged:
  %merged_status = call i32 @take_rooms(ptr %context, ptr %merged, ptr %results)
  %fits = icmp eq i32 %merged_status, 0
  br i1 %fits, label %keep, label %take_rounded
keep:
  call void @copy_sizes(ptr %kept, ptr %merged)
  ret i32 0
take_rounded:
  %status = call i32 @take_rooms(ptr %context, ptr %rounded, ptr %results)
  ret i32 %status
}

; Those rooms, or the widest if they cost little more. Returns a status.
define internal i32 @take_rooms(ptr %context, ptr %rooms, ptr %results) #0 {
entry:
  %widest = alloca %Decided
  %vector = getelementptr %Context, ptr %context, i32 0, i32 7
  %bytes = call i64 @steering.lay_out(ptr %vector, ptr %rooms, ptr null, ptr %results)
  %is_allowed = icmp sge i64 %bytes, 0
  br i1 %is_allowed, label %widen, label %too_large
widen:
  %has_widest = call i1 @steering.widen(ptr %vector, ptr %rooms, ptr %widest)
  %widest_bytes = call i64 @steering.lay_out(ptr %vector, ptr %widest, ptr null, ptr %results)
  %spare = load i64, ptr @steering.spare
  %budget = add i64 %bytes, %spare
  %is_cheap = icmp ule i64 %widest_bytes, %budget ; which -1 is not
  %is_worth_it = and i1 %has_widest, %is_cheap
  br i1 %is_worth_it, label %take_widest, label %take_plain
take_widest:
  %took_widest = call i1 @occupy(ptr %context, ptr %widest, i64 %widest_bytes, ptr %results)
  br i1 %took_widest, label %done, label %take_plain
take_plain:
  %took_plain = call i1 @occupy(ptr %context, ptr %rooms, i64 %bytes, ptr %results)
  br i1 %took_plain, label %done, label %exhausted
done:
  ret i32 0
exhausted:
  ret i32 4
too_large:
  ret i32 8
}

; Readies the memory, the held outputs and the vector for those rooms, and returns whether it could.
define internal i1 @occupy(ptr %context, ptr %rooms, i64 %bytes, ptr %results) #0 {
  %has_memory = call i1 @reserve(ptr %context, i64 %bytes)
  %pool = load ptr, ptr %context
  %arena = load ptr, ptr %pool
  %vector = getelementptr %Context, ptr %context, i32 0, i32 7
  call i64 @steering.lay_out(ptr %vector, ptr %rooms, ptr %arena, ptr %results)
  %rooms.field = getelementptr %Vector, ptr %vector, i32 0, i32 2
  call void @copy_sizes(ptr %rooms.field, ptr %rooms)
  ret i1 %has_memory
}

; One of @steering.limits.
define internal ptr @blame_largest(ptr %needed) #0 {
entry:
  %count = load i32, ptr @steering.count
  br label %next
next:
  %index = phi i32 [ 0, %entry ], [ %following, %compare ]
  %largest = phi i64 [ 1, %entry ], [ %larger, %compare ]
  %culprit = phi i32 [ 0, %entry ], [ %new_culprit, %compare ]
  %is_left = icmp ult i32 %index, %count
  br i1 %is_left, label %compare, label %done
compare:
  %need.slot = getelementptr i64, ptr %needed, i32 %index
  %need = load i64, ptr %need.slot
  %following = add i32 %index, 1
  %is_larger = icmp sgt i64 %need, %largest
  %larger = select i1 %is_larger, i64 %need, i64 %largest
  %new_culprit = select i1 %is_larger, i32 %following, i32 %culprit
  br label %next
done:
  %message = getelementptr %Message, ptr @steering.limits, i32 %culprit
  ret ptr %message
}

; Writes the message with the vector's values, and returns its status.
define internal i32 @complain(ptr %context, ptr %message) #0 {
entry:
  %values = alloca %Values
  %plan = getelementptr %Context, ptr %context, i32 0, i32 7
  call void @steering.values(ptr %plan, ptr %values)
  %start = getelementptr %Plan, ptr %plan, i32 0, i32 2
  call void @explain(ptr %context, ptr %start)
  %first = load ptr, ptr %message
  br label %write_text
write_text:
  %part.slot = phi ptr [ %first, %entry ], [ %following, %write_value ]
  %place = phi ptr [ %start, %entry ], [ %after_value, %write_value ]
  %part = load %Part, ptr %part.slot
  %text = extractvalue %Part %part, 0
  %length = extractvalue %Part %part, 1
  %number = extractvalue %Part %part, 2
  call void @llvm.memcpy.p0.p0.i32(ptr %place, ptr %text, i32 %length, i1 false)
  %after_text = getelementptr i8, ptr %place, i32 %length
  %is_last = icmp eq i32 %number, -1
  br i1 %is_last, label %done, label %write_value
write_value:
  %value.slot = getelementptr i64, ptr %values, i32 %number
  %value = load i64, ptr %value.slot
  %after_value = call ptr @write_decimal(ptr %after_text, i64 %value)
  %following = getelementptr %Part, ptr %part.slot, i32 1
  br label %write_text
done:
  store i8 0, ptr %after_text
  %status.field = getelementptr %Message, ptr %message, i32 0, i32 1
  %status = load i32, ptr %status.field
  ret i32 %status
}

; Returns the end. A minimal libc has no snprintf.
define internal ptr @write_decimal(ptr %place, i64 %value) #0 {
entry:
  %digits = alloca [20 x i8]
  store i8 45, ptr %place ; a minus sign, which the digits cover unless it is needed
  %is_negative = icmp slt i64 %value, 0
  %sign_length = zext i1 %is_negative to i32
  %start = getelementptr i8, ptr %place, i32 %sign_length
  %magnitude = call i64 @llvm.abs.i64(i64 %value, i1 false)
  br label %next
next:
  %rest = phi i64 [ %magnitude, %entry ], [ %tens, %next ]
  %written = phi i32 [ 0, %entry ], [ %length, %next ]
  %tens = udiv i64 %rest, 10
  %ones = urem i64 %rest, 10
  %narrow = trunc i64 %ones to i8
  %digit = add i8 %narrow, 48
  %position = sub i32 19, %written
  %first = getelementptr i8, ptr %digits, i32 %position
  store i8 %digit, ptr %first
  %length = add i32 %written, 1
  %is_finished = icmp eq i64 %tens, 0
  br i1 %is_finished, label %done, label %next
done:
  call void @llvm.memcpy.p0.p0.i32(ptr %start, ptr %first, i32 %length, i1 false)
  %end = getelementptr i8, ptr %start, i32 %length
  ret ptr %end
}

define internal void @clear_sizes(ptr %sizes) #0 {
  %count = load i32, ptr @steering.count
  %bytes = mul i32 %count, 8
  call void @llvm.memset(ptr %sizes, i8 0, i32 %bytes, i1 false)
  ret void
}

define internal void @copy_sizes(ptr %to, ptr %from) #0 {
  %count = load i32, ptr @steering.count
  %bytes = mul i32 %count, 8
  call void @llvm.memcpy.p0.p0.i32(ptr %to, ptr %from, i32 %bytes, i1 false)
  ret void
}
