// Regions that allocate. With -DCHANGED, the first does so differently, and another comes before it.
#include "loop.h"

#include <cstring>
#include <map>
#include <semaphore.h>
#include <string>
#include <tally/region.h>
#include <thread>
#include <unordered_set>
#include <vector>

#ifdef CHANGED
constexpr int length = 70;
#else
constexpr int length = 40;
#endif

static sem_t asked, done;

static __attribute__((noinline)) void strings(const char *name, int size) {
    TALLY_REGION(name);
    std::map<std::string, std::vector<int>> map;
    std::unordered_set<const void *> addresses;
    for (int i = 0; i < 300; i++) {
        auto &list = map[std::to_string(i) + std::string(size + i % 30, 'x')];
        list.resize(i);
        addresses.insert(&list);
    }
}

int main() {
    std::thread worker([] {
        for (int i = 0; i < 4; i++) {
            sem_wait(&asked);
            loop(500000);
            sem_post(&done);
        }
    });
    if (length != 40) {
        strings("added", 500);
    }
    strings("first", length);
    strings("second", 10);
    for (int i = 0; i < 4; i++) {
        TALLY_REGION("outer");
        loop(1000);
        TALLY_REGION("inner");
        loop(200);
    }
    for (int i = 0; i < 4; i++) {
        TALLY_REGION(i < 3 ? "pool" : "other");
        sem_post(&asked);
        sem_wait(&done);
    }
    worker.join();
}
