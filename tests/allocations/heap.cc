/* Each scene allocates amounts that its test works out. The first argument names it. */
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include <tally/region.h>

#define SCENE extern "C" __attribute__((noipa)) void

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2;

static inline __attribute__((always_inline)) void *keep(void *block) {
    return kept = block;
}

SCENE by_c() {
    free(keep(malloc(1)));
    free(keep(calloc(5, 2)));
    free(keep(aligned_alloc(4, 100)));
    free(keep(memalign(64, 1000)));
    void *block = nullptr;
    free(keep(posix_memalign(&block, 32, 10000) == 0 ? block : nullptr));
    free(keep(reallocarray(keep(nullptr), 1000, 100)));
}

struct alignas(128) aligned {
    char bytes[1024];
};

SCENE by_new() {
    delete static_cast<long *>(keep(new long));
    delete[] static_cast<char *>(keep(new char[200]));
    delete static_cast<aligned *>(keep(new aligned));
    delete static_cast<int *>(keep(new (std::nothrow) int));
}

SCENE grows() {
    void *block = nullptr;
    for (size_t size = 1000000; size <= 4000000; size += 1000000) {
        block = keep(realloc(block, size));
    }
    free(block);
}

SCENE kinds() {
    by_c();
    by_new();
    grows();
    kept = nullptr;
}

SCENE deep() {
    volatile char room[2000] = {};
    free(keep(malloc(77 + room[0])));
}

SCENE fails() {
    void *block = keep(malloc(5000));
    keep(malloc(too_much));
    keep(realloc(block, too_much));
    try {
        keep(new char[too_much]);
    } catch (const std::bad_alloc &) {
        deep();
    }
    keep(malloc(3000));
    free(block);
}

extern "C" __attribute__((noipa)) void *take(size_t size) {
    return keep(malloc(size)); /* the line of take */
}

SCENE early() {
    free(take(3000000));
    kept = nullptr;
}

SCENE lasting() {
    take(1000000);
    kept = nullptr;
}

SCENE late() {
    void *blocks[5];
    for (void *&block : blocks) {
        block = take(1000000);
    }
    for (void *block : blocks) {
        free(block);
    }
}

SCENE peaks() {
    tally_begin("both");
    tally_begin("first");
    early();
    tally_end();
    lasting();
    tally_end();
    late();
    early();
    kept = nullptr;
}

/* Each block is freed by another thread than the one that took it. */
SCENE hands_over() {
    static void *blocks[3000];
    for (int round = 0; round < 4; round++) {
        std::thread([] {
            for (void *&block : blocks) {
                block = take(1000);
            }
        }).join();
        for (void *block : blocks) {
            free(block);
        }
    }
}

SCENE forks() {
    void *block = take(2000000);
    if (fork() == 0) {
        free(block);
        lasting();
        kill(getpid(), SIGKILL);
    }
    wait(nullptr);
}

int main(int, char **argv) {
    static const struct {
        const char *name;
        void (*run)();
    } scenes[] = {{"kinds", kinds}, {"fails", fails}, {"peaks", peaks}, {"hands_over", hands_over}, {"forks", forks}};
    for (const auto &scene : scenes) {
        if (strcmp(argv[1], scene.name) == 0) {
            scene.run();
        }
    }
}
