/* A loop of cheap system calls. */
#include <fcntl.h>
#include <unistd.h>

int main(void) {
    int zero = open("/dev/zero", O_RDWR);
    char byte = 0;
    for (int i = 0; i < 1500000; i++) {
        if (getppid() < 0 || read(zero, &byte, 1) != 1 || write(zero, &byte, 1) != 1) {
            return 1;
        }
    }
    return 0;
}
