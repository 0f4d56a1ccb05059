/* About as many instructions in each form, but not as much time: hidden plain|atomics|divisions|syscalls|rep_iterations
 */
#include <sys/syscall.h>
#include <unistd.h>

static char bytes[1 << 16];
static volatile unsigned counter, divisor = 7;

int main(int argc, char **argv) {
    char form = argv[argc - 1][0];
    for (unsigned i = 0; i < 100000; i++) {
        if (form == 'a') {
            __atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
        } else if (form == 'd') {
            counter = i / divisor;
        } else {
            counter = i * divisor;
        }
        if (i % 64 == 0 && form == 's') {
            syscall(SYS_getppid);
        }
        if (i % 1024 == 0) {
            void *to = bytes;
            size_t size = form == 'r' ? sizeof bytes : 64;
            __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");
        }
    }
    return 0;
}
