// Pairs of forms of one task that differ in time for one reason each.
//
//     one_cause                 lists the pairs
//     one_cause NAME fast|slow  runs one form in the region "pair", and prints the CPU seconds that it took
#include <tally/region.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <malloc.h>
#include <map>
#include <numeric>
#include <random>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>
#include <vector>

#define NOINLINE __attribute__((noinline))

namespace {

using Numbers = std::vector<uint32_t>;

std::mt19937 randomness;

// These hide from the compiler what a value is, and that it is not used.
template <class T> T opaque(T value) {
    asm volatile("" : "+r"(value));
    return value;
}

template <class T> void keep(const T &value) {
    asm volatile("" : : "g"(&value) : "memory");
}

template <class Work> NOINLINE void measure(int rounds, Work work) {
    std::clock_t start = std::clock();
    {
        TALLY_REGION("pair");
        for (int round = 0; round < rounds; round++) {
            keep(work());
        }
    }
    printf("%.6f\n", double(std::clock() - start) / CLOCKS_PER_SEC);
}

Numbers random_numbers(size_t count, uint32_t limit) {
    Numbers numbers(count);
    std::generate(numbers.begin(), numbers.end(), [&] { return randomness() % limit; });
    return numbers;
}

Numbers random_or_sorted(bool is_random, size_t count, uint32_t limit) {
    Numbers numbers = random_numbers(count, limit);
    if (!is_random) {
        std::sort(numbers.begin(), numbers.end());
    }
    return numbers;
}

Numbers permutation(size_t count, bool is_random) {
    Numbers order(count);
    std::iota(order.begin(), order.end(), 0);
    if (is_random) {
        std::shuffle(order.begin(), order.end(), randomness);
    }
    return order;
}

// Every `spacing`th element holds the index of the next one to visit.
Numbers ring(size_t count, bool is_random, size_t spacing) {
    Numbers order = permutation(count, is_random), next(count * spacing);
    for (size_t i = 0; i < count; i++) {
        next[order[i] * spacing] = order[(i + 1) % count] * spacing;
    }
    return next;
}

NOINLINE uint32_t chase(const Numbers &next, size_t steps) {
    uint32_t at = 0;
    while (steps-- > 0) {
        at = next[at];
    }
    return at;
}

NOINLINE long busy(int count) {
    long sum = 0;
    for (int i = 0; i < count; i++) {
        sum = opaque(sum + i * i);
    }
    return sum;
}

NOINLINE long sum_large(const Numbers &numbers) {
    long sum = 0;
    for (uint32_t number : numbers) {
        if (number >= 128) {
            sum = opaque(sum + number);
        }
    }
    return sum;
}

NOINLINE long select_large(const Numbers &numbers) {
    long sum = 0;
    for (uint32_t number : numbers) {
        sum = opaque(sum + (number & -(number >= 128)));
    }
    return sum;
}

template <int N> NOINLINE long step(long value) {
    return value * (2 * N + 1) + N;
}

template <int N> NOINLINE long long_step(long value) {
    long a = opaque(value + N), b = opaque(value ^ N * 77777), c = opaque(value | N * 99999), d = opaque(value - N * 333);
    return opaque(a + 100001 * N) ^ opaque(b + 200003 * N) ^ opaque(c + 300007 * N) ^ opaque(d + 400009 * N);
}

using Steps = std::vector<long (*)(long)>;

template <int... N> Steps steps(std::integer_sequence<int, N...>) {
    return {step<N>...};
}

template <int... N> Steps long_steps(std::integer_sequence<int, N...>) {
    return {long_step<N>...};
}

// In the order of their definitions. Each is a template, so that `slow` costs nothing.
struct Pair {
    const char *name;
    void (*forms[2])();
};

std::vector<Pair> pairs;

#define PAIR(name)                                                                          \
    template <bool slow> void name();                                                       \
    const bool has_##name = (pairs.push_back({#name, {name<false>, name<true>}}), true); \
    template <bool slow> void name()

// ---- Branches ----

PAIR(unsorted_branch) {
    Numbers numbers = random_or_sorted(slow, 1 << 18, 256);
    measure(20, [&] { return sum_large(numbers); });
}

PAIR(branch_for_select) {
    Numbers numbers = random_numbers(1 << 18, 256);
    measure(20, [&] { return slow ? sum_large(numbers) : select_large(numbers); });
}

PAIR(unsorted_calls) {
    Numbers kinds = random_or_sorted(slow, 1 << 17, 8);
    Steps functions = steps(std::make_integer_sequence<int, 8>());
    measure(15, [&] {
        long sum = 0;
        for (uint32_t kind : kinds) {
            sum += functions[kind](kind);
        }
        return sum;
    });
}

PAIR(long_pattern) {
    Numbers pattern = random_numbers(slow ? 1 << 18 : 16, 256), numbers(1 << 18);
    for (size_t i = 0; i < numbers.size(); i++) {
        numbers[i] = pattern[i % pattern.size()];
    }
    measure(20, [&] { return sum_large(numbers); });
}

PAIR(uneven_loops) {
    Numbers lengths = random_or_sorted(slow, 1 << 16, 8);
    measure(20, [&] {
        long sum = 0;
        for (uint32_t length : lengths) {
            sum += busy(length + 1);
        }
        return sum;
    });
}

PAIR(scattered_searches) {
    Numbers sorted = permutation(1 << 12, false), keys = random_or_sorted(slow, 1 << 16, 1 << 12);
    measure(5, [&] {
        long sum = 0;
        for (uint32_t key : keys) {
            sum += *std::lower_bound(sorted.begin(), sorted.end(), key);
        }
        return sum;
    });
}

PAIR(random_bytecode) {
    Numbers program = random_numbers(slow ? 1 << 16 : 32, 6);
    measure((1 << 21) / program.size(), [&] {
        long a = 1, b = 2;
        for (uint32_t opcode : program) {
            switch (opcode) {
            case 0: a = opaque(a + b); break;
            case 1: b = opaque(b ^ a); break;
            case 2: a = opaque(a - 3); break;
            case 3: b = opaque(b << 1); break;
            case 4: a = opaque(a | 5); break;
            case 5: b = opaque(b + 7); break;
            }
        }
        return a + b;
    });
}

// ---- Slow units ----

PAIR(modulo_for_mask) {
    uint64_t size = opaque(1 << 20);
    measure(1, [&] {
        uint64_t hash = 1;
        for (uint64_t i = 0; i < 4000000; i++) {
            hash = hash * 6364136223846793005 + i;
            hash = slow ? hash % size : (hash ^ hash >> 7) & (size - 1);
        }
        return hash;
    });
}

PAIR(variable_divisor) {
    Numbers numbers = random_numbers(1 << 12, 1 << 30);
    uint32_t divisor = slow ? opaque(10) : 10;
    measure(1500, [&] {
        uint32_t sum = 0;
        for (uint32_t number : numbers) {
            sum = opaque(sum + number / (slow ? divisor : 10));
        }
        return sum;
    });
}

PAIR(division_for_product) {
    std::vector<double> numbers(1 << 10, 1.5), results(1 << 10);
    volatile double factor = 3;
    measure(8000, [&] {
        double by = factor;
        for (size_t i = 0; i < numbers.size(); i++) {
            results[i] = slow ? numbers[i] / by : numbers[i] * by;
        }
        return results.data();
    });
}

PAIR(roots_for_squares) {
    std::vector<double> numbers(1 << 10, 1.7);
    measure(6000, [&] {
        long near = 0;
        for (double number : numbers) {
            near = opaque(near + (slow ? std::sqrt(number) < 2 : number < 4));
        }
        return near;
    });
}

PAIR(products_for_sums) {
    measure(1, [] {
        uint64_t sum = 0, factor = opaque(12345);
        for (uint64_t i = 0; i < 6000000; i++) {
#pragma GCC unroll 4
            for (int k = 0; k < 4; k++) {
                opaque(slow ? opaque(i) * factor : opaque(i) + factor);
            }
        }
        return sum;
    });
}

// ---- Chains ----

PAIR(one_accumulator) {
    std::vector<float> numbers(1 << 12, 1);
    measure(3000, [&] {
        float a = 0, b = 0, c = 0, d = 0;
        for (size_t i = 0; i < numbers.size(); i += 4) {
            a += numbers[i];
            (slow ? a : b) += numbers[i + 1];
            (slow ? a : c) += numbers[i + 2];
            (slow ? a : d) += numbers[i + 3];
        }
        return a + b + c + d;
    });
}

PAIR(one_hash_stream) {
    Numbers numbers = random_numbers(1 << 12, 256);
    measure(2500, [&] {
        uint64_t a = 1, b = 2, c = 3, d = 4;
        for (size_t i = 0; i < numbers.size(); i += 4) {
            a = (a ^ numbers[i]) * 1099511628211;
            (slow ? a : b) = ((slow ? a : b) ^ numbers[i + 1]) * 1099511628211;
            (slow ? a : c) = ((slow ? a : c) ^ numbers[i + 2]) * 1099511628211;
            (slow ? a : d) = ((slow ? a : d) ^ numbers[i + 3]) * 1099511628211;
        }
        return a + b + c + d;
    });
}

PAIR(sum_in_memory) {
    std::vector<double> numbers(1 << 11, 1);
    measure(3000, [&] {
        std::conditional_t<slow, volatile double, double> sum = 0;
        for (double number : numbers) {
            sum = sum + number;
        }
        return double(sum);
    });
}

NOINLINE uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

PAIR(chain_through_calls) {
    measure(1, [] {
        uint64_t value = 1, sum = 0;
        for (uint64_t i = 0; i < 4000000; i++) {
            sum += value = mix(slow ? value : i);
        }
        return sum;
    });
}

PAIR(dependent_lookups) {
    Numbers next = ring(1 << 10, true, 1);
    measure(1, [&] {
        uint32_t at = 0;
        for (uint32_t i = 0; i < 10000000; i++) {
            at = opaque(next[(slow ? at : i) & 1023]);
        }
        return at;
    });
}

PAIR(wide_load_after_narrow_store) {
    static volatile union {
        uint64_t whole;
        uint8_t bytes[8];
    } word;
    measure(1, [] {
        uint64_t value = 0;
        for (int i = 0; i < 3000000; i++) {
            slow ? void(word.bytes[0] = value) : void(word.whole = value);
            value = word.whole * 3 + i;
        }
        return value;
    });
}

// ---- Caches ----

PAIR(shuffled_chase) {
    Numbers next = ring(1 << 20, slow, 16);
    measure(1, [&] { return chase(next, 1 << 19); });
}

PAIR(chase_in_second_level) {
    Numbers next = ring(slow ? 1 << 12 : 1 << 8, true, 16);
    measure(1, [&] { return chase(next, 1 << 22); });
}

PAIR(chase_in_last_level) {
    Numbers next = ring(slow ? 1 << 16 : 1 << 8, true, 16);
    measure(1, [&] { return chase(next, 1 << 20); });
}

PAIR(dependent_misses) {
    Numbers next = ring(1 << 20, true, 16), order = permutation(1 << 20, true);
    measure(1, [&] {
        uint32_t at = 0;
        for (uint32_t i = 0; i < 1 << 19; i++) {
            at = opaque(next[slow ? at : order[i] * 16]);
        }
        return at;
    });
}

PAIR(columns_for_rows) {
    size_t side = opaque(2048);
    Numbers matrix(side * side, 1);
    measure(2, [&] {
        long sum = 0;
        for (size_t i = 0; i < side; i++) {
            for (size_t k = 0; k < side; k++) {
                sum = opaque(sum + matrix[slow ? k * side + i : i * side + k]);
            }
        }
        return sum;
    });
}

PAIR(shuffled_reads) {
    Numbers order = permutation(1 << 23, slow), values(1 << 23, 1);
    measure(1, [&] {
        long sum = 0;
        for (uint32_t at : order) {
            sum = opaque(sum + values[at]);
        }
        return sum;
    });
}

PAIR(shuffled_writes) {
    Numbers order = permutation(1 << 22, slow), values(1 << 22, 1);
    measure(2, [&] {
        for (uint32_t at : order) {
            values[at] = at;
        }
        return values.data();
    });
}

PAIR(wide_records) {
    size_t spacing = opaque(slow ? 16 : 1);
    Numbers values(spacing << 20, 1);
    measure(5, [&] {
        long sum = 0;
        for (size_t i = 0; i < values.size(); i += spacing) {
            sum = opaque(sum + values[i]);
        }
        return sum;
    });
}

PAIR(large_tree) {
    std::map<uint32_t, uint32_t> tree;
    for (uint32_t key : permutation(1 << 18, true)) {
        tree[key] = key;
    }
    Numbers keys = random_numbers(1 << 16, slow ? 1 << 18 : 1 << 6);
    measure(2, [&] {
        long sum = 0;
        for (uint32_t key : keys) {
            sum += tree.find(key)->second;
        }
        return sum;
    });
}

PAIR(one_line_in_each_page) {
    size_t spacing = opaque(slow ? 1024 + 16 : 16);
    Numbers next = ring(1 << 13, true, spacing);
    measure(1, [&] { return chase(next, 1 << 21); });
}

PAIR(no_prefetch) {
    Numbers order = permutation(1 << 20, true), values(16 << 20, 1);
    measure(1, [&] {
        uint64_t sum = 0;
        for (size_t i = 0; i < 1 << 18; i++) {
            __builtin_prefetch(&values[order[slow ? 0 : i + 8] * 16]);
            sum += busy(50 + values[order[i] * 16]);
        }
        return sum;
    });
}

PAIR(much_code) {
    Steps functions = long_steps(std::make_integer_sequence<int, 2048>());
    functions.resize(slow ? 2048 : 16);
    measure((1 << 21) / functions.size(), [&] {
        long sum = 0;
        for (auto function : functions) {
            sum += function(7);
        }
        return sum;
    });
}

// ---- Atomics ----

PAIR(atomic_counters) {
    static volatile unsigned counters[64];
    measure(1, [] {
        for (int i = 0; i < 5000000; i++) {
            slow ? __atomic_fetch_add(&counters[i & 63], 1, __ATOMIC_SEQ_CST) : counters[i & 63] += 1;
        }
        return 0;
    });
}

PAIR(ordered_stores) {
    static std::atomic<long> published;
    measure(1500000, [] {
        published.store(busy(4), slow ? std::memory_order_seq_cst : std::memory_order_release);
        return 0;
    });
}

PAIR(fences) {
    measure(1000000, [] {
        slow ? std::atomic_thread_fence(std::memory_order_seq_cst) : std::atomic_signal_fence(std::memory_order_seq_cst);
        return busy(8);
    });
}

// ---- Copies ----

PAIR(longer_copies) {
    static char from[1 << 14], to[1 << 14];
    measure(100000, [] {
        keep(memcpy(to, from, opaque(slow ? 12000 : 512)));
        return busy(60);
    });
}

PAIR(longer_fills) {
    std::vector<char> bytes(1 << 19);
    measure(2000, [&] {
        keep(memset(bytes.data(), 1, opaque(slow ? 1 << 19 : 1 << 14)));
        return busy(2000);
    });
}

PAIR(copies_from_memory) {
    std::vector<char> from(1 << 26, 1), to(1 << 26, 1);
    size_t at = 0;
    measure(4096, [&] {
        at = slow ? (at + (1 << 15)) % from.size() : 0;
        return memcpy(&to[at], &from[at], opaque(1 << 15));
    });
}

// ---- The kernel ----

PAIR(unbuffered_writes) {
    int fd = open("/dev/null", O_WRONLY), count = 0;
    measure(100000, [&] { return busy(100) + (slow || count++ % 1000 == 0 ? write(fd, "x", 1) : 0); });
}

PAIR(fresh_pages) {
    std::vector<char> reused(1 << 20);
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    measure(150, [&] {
        char *bytes = slow ? static_cast<char *>(malloc(1 << 20)) : reused.data();
        for (int at = 0; at < 1 << 20; at += 4096) {
            bytes[at] = 1;
        }
        keep(bytes);
        free(slow ? bytes : nullptr);
        return busy(40000);
    });
}

PAIR(reopened_file) {
    int kept = open("/dev/zero", O_RDONLY);
    measure(30000, [&] {
        char bytes[64];
        int fd = slow ? open("/dev/zero", O_RDONLY) : kept;
        return busy(300) + read(fd, bytes, sizeof bytes) + (slow ? close(fd) : 0);
    });
}

PAIR(small_mappings) {
    static char reused[1 << 13];
    measure(10000, [] {
        void *pages = slow ? mmap(nullptr, sizeof reused, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : reused;
        static_cast<volatile char *>(pages)[0] = static_cast<volatile char *>(pages)[4096 + 64] = 1;
        return busy(1000) + (slow ? munmap(pages, sizeof reused) : 0);
    });
}

PAIR(small_reads) {
    int fd = open("/proc/self/exe", O_RDONLY);
    std::vector<char> bytes(1 << 18);
    measure(300, [&] {
        size_t size = slow ? 256 : 1 << 16, done = 0;
        while (done < bytes.size()) {
            done += pread(fd, &bytes[done], size, done);
        }
        return done;
    });
}

} // namespace

int main(int argc, char **argv) {
    for (const Pair &pair : pairs) {
        if (argc != 3) {
            puts(pair.name);
        } else if (strcmp(pair.name, argv[1]) == 0) {
            pair.forms[strcmp(argv[2], "slow") == 0]();
            return 0;
        }
    }
    return argc != 1;
}
