; Which of a fleet's targets a library runs. front.py adds:
;   @front.checks  each target's missing_feature
;   @front.last    the index of the last

; One more than the index, or 0 until it is known. It is kept because a virtual machine takes
; microseconds over each cpuid. Threads that race store the same number.
@front.choice = internal global i32 0

; The first target that the CPU runs. Failing that it is the last, which then refuses the CPU.
define internal i32 @front.chosen() noinline #0 {
entry:
  %choice = load atomic i32, ptr @front.choice monotonic, align 4
  %is_known = icmp ne i32 %choice, 0
  br i1 %is_known, label %known, label %next
known:
  %remembered = sub i32 %choice, 1
  ret i32 %remembered
next:
  %index = phi i32 [ 0, %entry ], [ %following, %check ]
  %following = add i32 %index, 1
  %last = load i32, ptr @front.last
  %is_last = icmp eq i32 %index, %last
  br i1 %is_last, label %found, label %check
check:
  %slot = getelementptr ptr, ptr @front.checks, i32 %index
  %missing_feature = load ptr, ptr %slot
  %missing = call ptr %missing_feature()
  %runs = icmp eq ptr %missing, null
  br i1 %runs, label %found, label %next
found:
  store atomic i32 %following, ptr @front.choice monotonic, align 4
  ret i32 %index
}
