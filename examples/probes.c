/* Copies its input to its output, with a stopwatch on each side. Build with `cc -O2 probes.c -ltally`, then:
 *
 *     yes | ./a.out > /dev/null &
 *     tally probes --watch $!
 */
#include <tally/probe.h>

TALLY_PROBE(reading, "read");
TALLY_PROBE(writing, "write");

static size_t write_block(const char *block, size_t size) {
    TALLY_PROBE_SCOPE(&writing);
    return fwrite(block, 1, size, stdout);
}

int main(void) {
    char block[4096];
    for (;;) {
        tally_mark mark = tally_probe_start();
        size_t size = fread(block, 1, sizeof block, stdin);
        tally_probe_stop_bytes(&reading, mark, size);
        if (size == 0 || write_block(block, size) != size) {
            break;
        }
    }
    tally_probes_print(stderr);
    return 0;
}
