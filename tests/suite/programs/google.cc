// Each benchmark's name has the number of turns that it times. With -DCHANGED, one is slower and one is new.
#include "loop.h"

#include <benchmark/benchmark.h>
#include <cstdlib>
#include <map>
#include <semaphore.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#ifdef CHANGED
static void added(benchmark::State &state) {
    for (auto _ : state) {
        loop(10);
    }
}
BENCHMARK(added)->DenseRange(1, 2);
#endif

static void turns(benchmark::State &state) {
    static bool is_warm;
    loop(100000);
    const uint64_t count = state.range(0);
    for (auto _ : state) {
        loop(__builtin_expect(is_warm, true) ? count : 100000);
        is_warm = true;
    }
    loop(100000);
}
BENCHMARK(turns)->Arg(100)->Arg(1000000)->Arg(100);
BENCHMARK(turns)->Arg(200)->Iterations(70);
BENCHMARK(turns)->Arg(300)->MinTime(2);
BENCHMARK(turns)->Arg(60000)->Repetitions(1);
BENCHMARK(turns)->Arg(4000)->Threads(2);
BENCHMARK(turns)->Arg(500)->Repetitions(3)->ReportAggregatesOnly();

static void paused_1000(benchmark::State &state) {
    for (auto _ : state) {
        state.PauseTiming();
        loop(5000);
        state.ResumeTiming();
        loop(1000);
    }
}
BENCHMARK(paused_1000);

static void batch_100(benchmark::State &state) {
    while (state.KeepRunningBatch(64)) {
        loop(64 * 100);
    }
}
BENCHMARK(batch_100);

static void in_thread_1000000(benchmark::State &state) {
    for (auto _ : state) {
        std::thread([] { loop(1000000); }).join();
    }
}
BENCHMARK(in_thread_1000000);

// The worker is started by the warm-up, and also works while the timer is paused.
static void in_pool_100000(benchmark::State &state) {
    static sem_t asked, done;
    static auto *worker = new std::thread([] {
        for (; sem_wait(&asked) == 0; sem_post(&done)) {
            loop(100000);
        }
    });
    benchmark::DoNotOptimize(worker);
    const auto ask = [] { sem_post(&asked), sem_wait(&done); };
    for (auto _ : state) {
        ask();
        state.PauseTiming();
        ask();
        state.ResumeTiming();
    }
}
BENCHMARK(in_pool_100000);

static void in_child_1000000(benchmark::State &state) {
    for (auto _ : state) {
        if (fork() == 0) {
            loop(1000000);
            _exit(0);
        }
        wait(nullptr);
    }
}
BENCHMARK(in_child_1000000);

static void allocates(benchmark::State &state) {
    for (auto _ : state) {
        std::map<int, std::string> map;
        for (int i = 0; i < 50; i++) {
            map[i] = std::string(20 + i * 7, 'x');
        }
    }
}
BENCHMARK(allocates);

static void changes(benchmark::State &state) {
    const std::string text(1000, 'x');
    for (auto _ : state) {
        loop(100);
#ifdef CHANGED
        benchmark::DoNotOptimize(std::string(text)); // the slower line
#endif
    }
}
BENCHMARK(changes);

static void broken_crash(benchmark::State &state) {
    for (auto _ : state) {
        abort();
    }
}
BENCHMARK(broken_crash);

static void broken_error(benchmark::State &state) {
    state.SkipWithError("no input");
}
BENCHMARK(broken_error);

BENCHMARK_MAIN();
