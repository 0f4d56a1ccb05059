/* One function for each kind of instruction that Valgrind counts in a way of its own. */
#define KIND(name, ...) .pushsection .text.calls, "ax"; call name; .popsection; \
    .type name, @function; name: lea area(%rip), %rsi; lea 2048(%rsi), %rdi; __VA_ARGS__; ret; .size name, . - name

    .section .text.calls, "ax"
    .globl _start
    .type _start, @function
_start:
    .text
KIND(update, addq $1, (%rsi))
KIND(locked, lock addq $1, (%rsi); xchg %rax, (%rsi); lock xadd %rax, (%rsi); mfence)
KIND(swap, lock cmpxchg %rdx, (%rsi); cmpxchg %rdx, (%rsi))
KIND(fill, mov count(%rip), %ecx; rep stosb)
KIND(copy, mov count(%rip), %ecx; rep movsq)
KIND(copy_nothing, mov zero(%rip), %ecx; rep movsb)
KIND(compare_all, add $1024, %rsi; add $1024, %rdi; mov count(%rip), %ecx; repe cmpsb)
KIND(compare_some, add $1024, %rsi; add $1024, %rdi; movb $1, 9(%rsi); mov count(%rip), %ecx; repe cmpsb)
KIND(push_memory, push (%rsi); pop 8(%rsi))
KIND(bits, bt %rax, %rdx; setc (%rsi); bts %rax, %rdx; btr %rax, %rdx; btc %rax, %rdx; btl $3, (%rsi))
KIND(old_state, fxsave (%rdi); fxrstor (%rdi))
KIND(prefetch, prefetcht0 (%rsi); nopl (%rsi))
KIND(request, lea zero(%rip), %rax; rol $3, %rdi; rol $13, %rdi; rol $61, %rdi; rol $51, %rdi; xchg %rbx, %rbx)
KIND(indirect, lea 1f(%rip), %rax; mov %rax, (%rsi); jmp *(%rsi); 1:)
#ifdef __FMA__
KIND(state, mov $6, %eax; xor %edx, %edx; xsave (%rdi); xrstor (%rdi))
KIND(lanes, vfmadd132ps (%rsi), %ymm1, %ymm0; vfnmsub231pd (%rsi), %xmm1, %xmm2; vfmadd213sd (%rsi), %xmm1, %xmm3)
KIND(vector, vmovdqu 60(%rsi), %ymm0; vmovdqu %ymm0, (%rdi))
#endif
    .section .text.calls, "ax"
    mov $231, %eax
    xor %edi, %edi
    syscall
    .size _start, . - _start

    .data
count:
    .long 50
zero:
    .zero 64
    .balign 64
area:
    .zero 4096
