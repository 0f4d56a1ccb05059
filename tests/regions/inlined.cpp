/* Each case runs `spin` inside a function that is always inlined, and `idle` outside it. */
#include "spin.h"

#include <cstring>
#include <pthread.h>

#define INLINED static inline __attribute__((always_inline))
#define LOOP(rounds)                               \
    for (int round = (rounds); round > 0; round--) \
    __asm__ volatile("" : "+r"(round))

static volatile int zero;

namespace plain {
INLINED void chosen() {
    LOOP(1000);
    spin(100);
}
NOT_INLINED void run() {
    for (int i = 0; i < 300; i++)
        idle(1), chosen(), idle(1);
}
} // namespace plain

namespace tail_call {
INLINED void chosen() {
    spin(100);
}
NOT_INLINED void host() {
    idle(1);
    chosen();
}
NOT_INLINED void run() {
    for (int i = 0; i < 300; i++)
        host(), idle(1);
}
} // namespace tail_call

/* The deeper call of the host is inside, and so is what the copy does after it. */
namespace recursion {
NOT_INLINED void host(int depth, bool inside);
INLINED void chosen() {
    host(3, true);
    spin(25);
}
NOT_INLINED void host(int depth, bool inside) {
    if (depth == 0)
        return;
    inside ? spin(25) : idle(1);
    if (depth == 1 && !inside)
        chosen();
    host(depth - 1, inside);
    if (!inside)
        idle(1);
}
NOT_INLINED void run() {
    host(50000, false);
    for (int i = 1; i < 300; i++)
        host(2, false);
}
} // namespace recursion

namespace exception {
NOT_INLINED void fail() {
    if (zero == 0)
        throw 1;
}
INLINED void chosen() {
    spin(100);
    fail();
}
NOT_INLINED void catches() {
    try {
        chosen();
    } catch (int) {
        idle(1);
    }
}
NOT_INLINED void passes() {
    chosen();
    idle(1);
}
NOT_INLINED void run() {
    for (int i = 0; i < 150; i++) {
        catches();
        try {
            passes();
        } catch (int) {
            idle(1);
        }
    }
}
} // namespace exception

namespace thread {
static pthread_t worker;
static void *work(void *) {
    spin(30000);
    return nullptr;
}
INLINED void chosen() {
    pthread_create(&worker, nullptr, work, nullptr);
}
NOT_INLINED void run() {
    chosen();
    idle(1);
    pthread_join(worker, nullptr);
}
} // namespace thread

namespace nested {
INLINED void chosen_inner() {
    spin(30);
}
INLINED void chosen() {
    spin(40);
    chosen_inner();
}
NOT_INLINED void run() {
    for (int i = 0; i < 300; i++)
        chosen(), idle(1), chosen_inner();
}
} // namespace nested

int main(int, char **words) {
    const struct {
        const char *name;
        void (*run)();
    } cases[] = {{"plain", plain::run},         {"tail_call", tail_call::run}, {"recursion", recursion::run},
                 {"exception", exception::run}, {"thread", thread::run},       {"nested", nested::run}};
    for (const auto &each : cases) {
        if (strcmp(each.name, words[1]) == 0)
            each.run();
    }
    idle(1);
}
