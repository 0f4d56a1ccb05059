/* Vector state, as large as this processor makes it, survives the engine. */
#include "cases.h"

#include <cpuid.h>
#include <fenv.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

void through_vector_state(const void *load, void *save, void (*between)(void), long components);
void exercise_engine(void);
void add_tile_products(void *shapes, const void *bytes, void *sums, long rounds);

enum { X87, SSE, AVX, OPMASK = 5, ZMM_HIGH, ZMM_MORE, TILE_SHAPES = 17, TILES };
enum { AREA_PAGES = 4, IN_USE_AT = 512, REQUEST_COMPONENT = 0x1023 };

static unsigned enabled_components(void) {
    unsigned enabled = 0;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    unsigned tiles = syscall(SYS_arch_prctl, REQUEST_COMPONENT, TILES) == 0 ? 1 << TILE_SHAPES | 1 << TILES : 0;
    return enabled & (1 << X87 | 1 << SSE | 1 << AVX | 7 << OPMASK | tiles);
}

static void fill_randomly(void *bytes, size_t size) {
    CHECK_EQUAL(getrandom(bytes, size, 0), size);
}

/* Palette 1, and eight tiles of 16 rows of 64 bytes. */
static void fill_tile_shapes(uint8_t *shapes) {
    shapes[0] = 1;
    memset(shapes + 48, 16, 8);
    memcpy(shapes + 16, "@\0@\0@\0@\0@\0@\0@\0@", 16);
}

static void fill_area(uint8_t *area, unsigned components) {
    struct _libc_fpstate *legacy = (struct _libc_fpstate *)area;
    legacy->cwd = 0x0e7f; /* round to zero, at double precision */
    legacy->ftw = 0xff;
    legacy->mxcsr = 0xff81;
    for (int i = 0; i < 8; i++) {
        fill_randomly(&legacy->_st[i], 10);
    }
    fill_randomly(legacy->_xmm, sizeof legacy->_xmm);
    memcpy(area + IN_USE_AT, &components, sizeof components);
    for (unsigned component = AVX; component <= TILES; component++) {
        unsigned size = 0, offset = 0, unused = 0;
        __cpuid_count(0xd, component, size, offset, unused, unused);
        if (component == TILE_SHAPES && components >> component & 1) {
            fill_tile_shapes(area + offset);
        } else if (components >> component & 1) {
            fill_randomly(area + offset, size);
        }
    }
}

static void use_vectors(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    CHECK_EQUAL(__builtin_ia32_stmxcsr(), 0x1f80);
    CHECK_EQUAL(fegetround(), FE_TONEAREST);
    memset(map_pages(1, RW), 1, PAGE);
}

CASE(every_register_survives) {
    handle(SIGUSR1, use_vectors, 0);
    unsigned components = enabled_components();
    uint8_t *before = map_pages(AREA_PAGES, RW);
    uint8_t *after = map_pages(AREA_PAGES, RW);
    fill_area(before, components);
    through_vector_state(before, after, exercise_engine, components);
    ((struct _libc_fpstate *)after)->mxcr_mask = 0;
    for (int i = 0; i < AREA_PAGES * PAGE; i++) {
        CHECK_EQUAL(i << 8 | after[i], i << 8 | before[i]);
    }
}

static void edit_vectors(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    struct _libc_fpstate *state = ((ucontext_t *)context)->uc_mcontext.fpregs;
    CHECK_EQUAL(state->_xmm[9].element[0], 1234);
    state->_xmm[9].element[0] = 5678;
    state->mxcsr |= 0x6000;
}

CASE(a_handler_sees_and_edits_vectors) {
    handle(SIGTRAP, edit_vectors, 0);
    int value = 1234;
    __asm__ volatile("movd %0, %%xmm9; int3; movd %%xmm9, %0" : "+r"(value) : : "xmm9");
    CHECK_EQUAL(value, 5678);
    CHECK_EQUAL(__builtin_ia32_stmxcsr() & 0x6000, 0x6000);
}

static void *check_rounding(void *unused) {
    CHECK_EQUAL(fegetround(), FE_UPWARD);
    CHECK_EQUAL(__builtin_ia32_stmxcsr() & 0x6000, 0x4000);
    return unused;
}

CASE(threads_inherit_the_rounding_mode) {
    fesetround(FE_UPWARD);
    join(start_thread(check_rounding, NULL));
}

static void require_tiles(void) {
    if (!(enabled_components() >> TILES & 1)) {
        skip("there is no AMX here");
    }
}

static void multiply_tiles(long rounds) {
    uint8_t shapes[64] = {0}, bytes[16 * 64];
    uint32_t sums[16 * 16];
    fill_tile_shapes(shapes);
    memset(bytes, 3, sizeof bytes);
    add_tile_products(shapes, bytes, sums, rounds);
    for (size_t i = 0; i < LENGTH(sums); i++) {
        CHECK_EQUAL(sums[i], rounds * 64 * 3 * 3);
    }
}

static void expect_tile_products(long calls, long rounds) {
    expect("add_tile_products", "instructions", 7 * calls + 4 * rounds);
    expect("add_tile_products", "loads", 3 * calls + rounds);
    expect("add_tile_products", "stores", 2 * calls);
}

static volatile long tile_interruptions;

static void use_tiles(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    multiply_tiles(1);
    tile_interruptions++;
}

/* A thread's first use of a tile enlarges its signal frames. Here that happens above a frame of the old size. */
STRESS_CASE(tiles_are_multiplied_in_and_between_handlers) {
    enum { ROUNDS = 2000000 };
    require_tiles();
    handle(SIGALRM, use_tiles, 0);
    raise(SIGALRM);
    set_timer(200, 200);
    multiply_tiles(ROUNDS);
    set_timer(0, 0);
    expect_tile_products(1 + tile_interruptions, ROUNDS + tile_interruptions);
}

static int new_key(void) {
    int key = pkey_alloc(0, 0);
    if (key < 0) {
        skip("there are no protection keys here");
    }
    return key;
}

CASE(protection_keys_survive) {
    int key = new_key();
    handle(SIGUSR1, use_vectors, 0);
    uint8_t *code = map_pages(1, RWX);
    CHECK(pkey_mprotect(code, PAGE, RWX, key) == 0);
    static const int rights[] = {0, PKEY_DISABLE_WRITE, PKEY_DISABLE_ACCESS, 0};
    for (int i = 0; i < (int)LENGTH(rights); i++) {
        CHECK(pkey_set(key, 0) == 0);
        write_adder(code, i);
        CHECK(pkey_set(key, rights[i]) == 0);
        heat_adder(code, i);
        exercise_engine();
        CHECK_EQUAL(pkey_get(key), rights[i]);
    }
}

/* A handler starts without the key, and so cannot reach the stack of a call that it interrupts. */
STRESS_CASE(calls_on_a_stack_with_a_key_are_interrupted) {
    enum { PAGES = 16, ROUNDS = 10000000 };
    uint8_t *stack = map_pages(PAGES, RW);
    CHECK(pkey_mprotect(stack, PAGES * PAGE, RW, new_key()) == 0);
    use_signal_stack(0);
    handle(SIGALRM, use_vectors, SA_ONSTACK);
    set_timer(200, 200);
    on_stack(ROUNDS, spin, stack + PAGES * PAGE);
    set_timer(0, 0);
    expect_spins(1, ROUNDS);
}
