; Linux reports an Arm CPU's features in the auxiliary vector.

declare i64 @getauxval(i64)

define internal i1 @auxv_has(i64 %entry, i64 %bit) #0 {
  %bits = call i64 @getauxval(i64 %entry)
  %shifted = lshr i64 %bits, %bit
  %has = trunc i64 %shifted to i1
  ret i1 %has
}
