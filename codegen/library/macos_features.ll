; macOS reports each of an Arm CPU's features as a sysctl. An unknown one leaves the value 0.

declare i32 @sysctlbyname(ptr, ptr, ptr, ptr, i64)

define internal i1 @sysctl_has(ptr %name) #0 {
  %value.slot = alloca i32
  %size.slot = alloca i64
  store i32 0, ptr %value.slot
  store i64 4, ptr %size.slot
  call i32 @sysctlbyname(ptr %name, ptr %value.slot, ptr %size.slot, ptr null, i64 0)
  %value = load i32, ptr %value.slot
  %has = icmp ne i32 %value, 0
  ret i1 %has
}
