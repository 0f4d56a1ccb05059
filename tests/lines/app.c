/* Each marked line costs a known number of rounds, through inlining or calls. Tests find the lines by their marks. */
#include "vendor/library.h"

#ifndef SECOND
#define SECOND 20000
#endif

INLINED void helper(int rounds) {
    SPIN(rounds); // helper spins
}

static void visit(void) {
    library_call(50000); // visit calls
    SPIN(1);
}

CALLED static void work(void) {
    helper(300000);        // work inlines
    library_outer(100000); // through both
    SPIN(1);
}

int main(void) {
    library_call(10000);  // first call
    library_call(SECOND); // second call
    helper(600000);       // main inlines
    library_each(visit);  // calls back
    work();
    return 0;
}
