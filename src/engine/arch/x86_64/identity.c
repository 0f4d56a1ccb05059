/* The fixed identities have the features of their level of the x86-64 psABI, and the family, model and caches of the
 * first Intel core to reach it. The layout of the leaves is that of Intel's manual. */
#include "engine/arch/x86_64/identity.h"

#include "engine/runtime/array.h"

#include <cpuid.h>
#include <string.h>

#define EXTENDED 0x80000000U

enum { NEHALEM = 0x106a5, HASWELL = 0x306c3, LAST_LEAF = 0xd, LINE = 64 };

/* xsave stores whatever the real processor has of the state that it is asked for, and glibc asks for all. So programs
 * are told to leave room for AMX, and are not told of the compact form, whose size they would work out themselves. */
enum { XSAVE_ROOM = 11008, AVX_STATE_SIZE = 256, AVX_STATE_OFFSET = 576 };

/* Levels count from 1, the baseline. Those past 3 are named in /proc/cpuinfo of a native run. */
static const struct feature {
    const char *name; /* as Linux has it */
    uint32_t leaf;
    char word;
    uint8_t bit, level;
    bool is_in_haswell;
} features[] = {
    {"fpu", 1, 'd', 0, 1},
    {"tsc", 1, 'd', 4, 1},
    {"cx8", 1, 'd', 8, 1},
    {"cmov", 1, 'd', 15, 1},
    {"clflush", 1, 'd', 19, 1},
    {"mmx", 1, 'd', 23, 1},
    {"fxsr", 1, 'd', 24, 1},
    {"sse", 1, 'd', 25, 1},
    {"sse2", 1, 'd', 26, 1},
    {"syscall", EXTENDED + 1, 'd', 11, 1},
    {"nx", EXTENDED + 1, 'd', 20, 1},
    {"rdtscp", EXTENDED + 1, 'd', 27, 1},
    {"lm", EXTENDED + 1, 'd', 29, 1},
    {"constant_tsc", EXTENDED + 7, 'd', 8, 1},
    {"pni", 1, 'c', 0, 2},
    {"ssse3", 1, 'c', 9, 2},
    {"cx16", 1, 'c', 13, 2},
    {"sse4_1", 1, 'c', 19, 2},
    {"sse4_2", 1, 'c', 20, 2},
    {"popcnt", 1, 'c', 23, 2},
    {"lahf_lm", EXTENDED + 1, 'c', 0, 2},
    {"fma", 1, 'c', 12, 3},
    {"movbe", 1, 'c', 22, 3},
    {"xsave", 1, 'c', 26, 3},
    {"osxsave", 1, 'c', 27, 3},
    {"avx", 1, 'c', 28, 3},
    {"f16c", 1, 'c', 29, 3},
    {"abm", EXTENDED + 1, 'c', 5, 3},
    {"bmi1", 7, 'b', 3, 3},
    {"avx2", 7, 'b', 5, 3},
    {"bmi2", 7, 'b', 8, 3},
    {"pclmulqdq", 1, 'c', 1, 4, true},
    {"aes", 1, 'c', 25, 4, true},
    {"rdrand", 1, 'c', 30, 4, true},
    {"erms", 7, 'b', 9, 4, true},
    {"avx512f", 7, 'b', 16, 4},
    {"avx512dq", 7, 'b', 17, 4},
    {"adx", 7, 'b', 19, 4},
    {"avx512cd", 7, 'b', 28, 4},
    {"sha_ni", 7, 'b', 29, 4},
    {"avx512bw", 7, 'b', 30, 4},
    {"avx512vl", 7, 'b', 31, 4},
};

uint32_t identity_enabled_state(const struct machine *machine) {
    return machine->level >= 3 ? 7 : 3;
}

static uint32_t *word_of(struct cpuid *answer, const struct feature *feature) {
    return feature->word == 'b' ? &answer->b : feature->word == 'c' ? &answer->c : &answer->d;
}

static struct cpuid real_cpuid(uint32_t leaf, uint32_t subleaf) {
    struct cpuid answer;
    __cpuid_count(leaf, subleaf, answer.a, answer.b, answer.c, answer.d);
    return features_decodable(leaf, subleaf, answer);
}

/* Whichever core asks, it is the first. */
static struct cpuid native_cpuid(uint32_t leaf, uint32_t subleaf) {
    struct cpuid answer = real_cpuid(leaf, subleaf);
    if (leaf == 1) {
        answer.b &= 0x00ffffff;
    } else if (leaf == 0xb || leaf == 0x1f || leaf == EXTENDED + 0x26) {
        answer.d = 0;
    } else if (leaf == EXTENDED + 0x1e) {
        answer = (struct cpuid){0, answer.b & 0xff00, answer.c & 0x700, 0};
    }
    return answer;
}

static struct cpuid cache_leaf(const struct machine *machine, uint32_t index) {
    enum { DATA = 1, CODE, UNIFIED, SELF_INITIALISING = 1 << 8 };
    static const struct {
        uint32_t type, level, ways, kib;
    } caches[] = {{DATA, 1, 8, 32}, {CODE, 1, 8, 32}, {UNIFIED, 2, 8, 256}, {UNIFIED, 3, 16, 8192}};
    if (index >= sizeof caches / sizeof *caches) {
        return (struct cpuid){0};
    }
    uint32_t other_cores = machine->cores - 1;
    uint32_t sharers = caches[index].level == 3 ? other_cores : 0;
    return (struct cpuid){
        .a = caches[index].type | caches[index].level << 5 | SELF_INITIALISING | sharers << 14 | other_cores << 26,
        .b = (LINE - 1) | (caches[index].ways - 1) << 22,
        .c = caches[index].kib * 1024 / LINE / caches[index].ways - 1,
    };
}

static struct cpuid topology_leaf(const struct machine *machine, uint32_t index) {
    enum { THREADS = 1 << 8, CORES = 2 << 8, CORE_BITS = 6 };
    return index == 0   ? (struct cpuid){0, 1, THREADS, 0}
           : index == 1 ? (struct cpuid){CORE_BITS, machine->cores, CORES | 1, 0}
                        : (struct cpuid){.c = index & 0xff};
}

static struct cpuid xsave_leaf(const struct machine *machine, uint32_t index) {
    if (machine->level < 3 || (index != 0 && index != 2)) {
        return (struct cpuid){0};
    }
    if (index == 2) {
        return (struct cpuid){.a = AVX_STATE_SIZE, .b = AVX_STATE_OFFSET};
    }
    uint32_t size = real_cpuid(0xd, 0).b;
    size = size > XSAVE_ROOM ? size : XSAVE_ROOM;
    return (struct cpuid){identity_enabled_state(machine), size, size, 0};
}

static struct cpuid brand_leaf(const struct machine *machine, uint32_t index) {
    char brand[3 * sizeof(struct cpuid)] = "tally x86-64-v0 CPU @ 2.00GHz";
    brand[strlen("tally x86-64-v")] += machine->level;
    struct cpuid answer;
    memcpy(&answer, brand + index * sizeof answer, sizeof answer);
    return answer;
}

static struct cpuid without_features(const struct machine *machine, uint32_t leaf, uint32_t subleaf) {
    switch (leaf) {
    case 0:
        return (struct cpuid){LAST_LEAF, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx};
    case 1:
        return (struct cpuid){.a = machine->level >= 3 ? HASWELL : NEHALEM, .b = machine->cores << 16 | LINE / 8 << 8};
    case 2: /* one descriptor says to ask leaf 4; a whole core also describes its TLBs, which glibc reads through */
        return machine->is_whole_core ? (struct cpuid){0x76036301, 0xf0b6ff, 0, 0xc10000} : (struct cpuid){.a = 0xff01};
    case 4:
        return cache_leaf(machine, subleaf);
    case 0xb:
        return topology_leaf(machine, subleaf);
    case 0xd:
        return xsave_leaf(machine, subleaf);
    case EXTENDED:
        return (struct cpuid){.a = EXTENDED + 8};
    case EXTENDED + 2:
    case EXTENDED + 3:
    case EXTENDED + 4:
        return brand_leaf(machine, leaf - (EXTENDED + 2));
    case EXTENDED + 6: /* the second-level cache again; 6 stands for 8 ways */
        return (struct cpuid){.c = 256 << 16 | 6 << 12 | LINE};
    case EXTENDED + 8: /* bits in a virtual and in a physical address */
        return (struct cpuid){.a = 48 << 8 | 39};
    default:
        return (struct cpuid){0};
    }
}

struct cpuid identity_cpuid(const struct machine *machine, uint32_t leaf, uint32_t subleaf) {
    if (machine == NULL) {
        return real_cpuid(leaf, subleaf);
    }
    if (machine->level == 0) {
        return native_cpuid(leaf, subleaf);
    }
    struct cpuid answer = without_features(machine, leaf, subleaf);
    for (const struct feature *feature = features; feature < features + COUNT_OF(features); feature++) {
        if (feature->leaf != leaf || (leaf == 7 && subleaf != 0)) {
            continue;
        }
        if (feature->level <= machine->level) {
            *word_of(&answer, feature) |= 1U << feature->bit;
        } else if (feature->is_in_haswell && machine->is_whole_core && machine->level >= 3) {
            struct cpuid real = real_cpuid(leaf, 0);
            *word_of(&answer, feature) |= *word_of(&real, feature) & 1U << feature->bit;
        }
    }
    return answer;
}

uint64_t machine_capabilities(const struct machine *machine, uint64_t type, uint64_t real) {
    return machine->level == 0 ? real : type == AT_HWCAP ? identity_cpuid(machine, 1, 0).d : 0;
}

void machine_describe(const struct machine *machine, struct text *text) {
    struct cpuid first = identity_cpuid(machine, 0, 0);
    uint32_t vendor[4] = {first.b, first.d, first.c, 0};
    struct cpuid brand[4] = {identity_cpuid(machine, EXTENDED + 2, 0), identity_cpuid(machine, EXTENDED + 3, 0),
                             identity_cpuid(machine, EXTENDED + 4, 0)};
    uint32_t signature = identity_cpuid(machine, 1, 0).a;
    text_set(text, "vendor_id\t: ");
    text_add(text, (const char *)vendor);
    text_add(text, "\ncpu family\t: ");
    text_add_number(text, (signature >> 8 & 0xf) + (signature >> 20 & 0xff));
    text_add(text, "\nmodel\t\t: ");
    text_add_number(text, (signature >> 4 & 0xf) | (signature >> 12 & 0xf0));
    text_add(text, "\nmodel name\t: ");
    text_add(text, (const char *)brand);
    text_add(text, "\ncpu MHz\t\t: 2000.000\nflags\t\t:");
    for (const struct feature *feature = features; feature < features + COUNT_OF(features); feature++) {
        struct cpuid answer = identity_cpuid(machine, feature->leaf, 0);
        if (*word_of(&answer, feature) >> feature->bit & 1) {
            text_add(text, " ");
            text_add(text, feature->name);
        }
    }
    text_add(text, "\n");
}
