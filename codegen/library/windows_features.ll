; Windows numbers an Arm CPU's features. It answers no for one that it does not know.

declare i32 @IsProcessorFeaturePresent(i32)

define internal i1 @windows_has(i32 %feature) #0 {
  %answer = call i32 @IsProcessorFeaturePresent(i32 %feature)
  %has = icmp ne i32 %answer, 0
  ret i1 %has
}
