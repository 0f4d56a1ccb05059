"""The oracle itself is checked against arithmetic."""

from support import FREESTANDING, build_text, step_count

LOOP = """
    .globl _start
_start:
    mov $10, %ebx
1:  lea -64(%rsp), %rdi
    mov $64, %ecx
    rep stosb
    dec %ebx
    jnz 1b
    mov $60, %eax
    xor %edi, %edi
    syscall
"""


def test_rep_and_the_exit_call_count_once():
    assert step_count(build_text("loop.S", LOOP, *FREESTANDING)) == 1 + 10 * 5 + 3
