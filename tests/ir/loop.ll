; Calls @step 100 times for each argument, its own name included, and ends by calling exit from inside @leave.

@sum = global i64 0

declare void @exit(i32)

define void @step(i64 %n) {
  %old = load i64, i64* @sum
  %new = add i64 %old, %n
  store i64 %new, i64* @sum
  ret void
}

define void @leave() {
  call void @exit(i32 7)
  store i64 0, i64* @sum
  ret void
}

define i32 @main(i32 %argc, i8** %argv) {
entry:
  %count = sext i32 %argc to i64
  %turns = mul i64 %count, 100
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  call void @step(i64 %i)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %turns
  br i1 %more, label %loop, label %done
done:
  tail call void @leave()
  ret i32 0
}
