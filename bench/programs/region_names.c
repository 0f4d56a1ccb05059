/* Enters as many regions as its argument says, each with a name of its own and a little work in the C library. */
#include <stdio.h>
#include <stdlib.h>
#include <tally/region.h>

int main(int count, char **words) {
    for (long i = count > 1 ? strtol(words[1], NULL, 10) : 0; i > 0; i--) {
        char name[32];
        snprintf(name, sizeof name, "region %ld", i);
        TALLY_REGION(name);
        snprintf(name, sizeof name, "%f", (double)i);
    }
    return 0;
}
