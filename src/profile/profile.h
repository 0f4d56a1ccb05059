/* The profile: what every collector fills and every view reads.
 *
 * Lists are stb_ds arrays, and rows refer to each other by index. Add rows with the functions below, which copy their
 * strings; then set the other fields and add to `cost` directly. A pointer to a row is good until its list next grows;
 * strings and costs never move, and live as long as the profile. Rows are in no order: views sort.
 *
 * A cost is an array with one amount for each of the first `row_events` events. Those are the events added before the
 * first row; any added later have only a total. */
#pragma once

#include "base/arena.h"
#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

#define PROFILE_NONE UINT32_MAX

enum { PROFILE_MAX_ROW_EVENTS = 64 };

#define PROFILE_SOURCES(X) \
    X(EXACT, exact)        \
    X(HARDWARE, hardware)  \
    X(KERNEL, kernel)      \
    X(SAMPLED, sampled)    \
    X(SIMULATED, simulated)

enum profile_source {
#define X(NAME, name) SOURCE_##NAME,
    PROFILE_SOURCES(X)
#undef X
        SOURCE_COUNT
};

extern const char *const profile_source_names[SOURCE_COUNT];

/* The first event is the one that views sort by and gates test, unless told otherwise. */
struct profile_event {
    const char *name;
    enum profile_source source;
    const char *unit;       /* "ns", "bytes" or "samples"; NULL for a plain count */
    const char *unmeasured; /* why there is no figure, and what to do; NULL if there is one */
    uint64_t total;
    uint64_t filtered_out;   /* what filters took from the total; never saved */
    uint64_t *runs;          /* stb_ds array: the total of each run, when there were several */
    uint64_t *filtered_runs; /* what `runs` becomes when the filters are applied; never saved */
    double counted_share;    /* of the time, where a multiplexed counter was scaled; else 1 */
    uint64_t period;         /* for a sampled event, how many of it one sample stands for; else 0 */
    bool is_peak;            /* a maximum, such as peak memory, which does not add up */
};

enum profile_image_kind { IMAGE_FILE, IMAGE_EXECUTABLE, IMAGE_JIT, IMAGE_KERNEL, IMAGE_KIND_COUNT };

/* Whether source is the user's. Use profile/own_source.h, which works it out. */
enum profile_owner { OWNER_UNDECIDED, OWNER_OTHERS, OWNER_AS_IMAGE, OWNER_USER };

struct profile_image {
    const char *name;
    const char *path;             /* or NULL */
    const char *build_id;         /* in hexadecimal, or NULL */
    enum profile_image_kind kind; /* IMAGE_EXECUTABLE, a process's main program, may be renamed between versions */
    uint64_t *cost;
    enum profile_owner owner;
};

/* A function's instructions, packed. See profile/instructions.h. */
struct profile_packed {
    uint8_t *bytes, *inlining; /* stb_ds arrays */
    uint64_t address, amount;
    uint32_t file, line, inlined;
    uint32_t run; /* how many records in a row have had that `inlined` */
};

struct profile_function {
    const char *name;     /* demangled; "IMAGE+0xADDRESS" if it has none */
    const char **aliases; /* stb_ds array: functions merged with it, and indirect functions that resolve to it */
    uint32_t image;
    uint64_t address; /* as objdump shows it for a file; as it ran for JIT code */
    uint64_t *cost;   /* its own, without what it calls */
    struct profile_packed instructions;
    bool was_inlined; /* after profile_expand_inlined: the row holds inlined copies, whose calls nobody counted */
};

struct profile_process {
    const char *name; /* its command line, or failing that its program */
    uint32_t pid, parent_pid;
    uint64_t *cost;
};

struct profile_thread {
    const char *name;
    uint32_t pid, tid;
    uint64_t *cost;
};

/* A marked part of a run. Its cost includes the regions nested in it, so regions do not sum to the totals. */
struct profile_region {
    const char *name;
    uint64_t entries;
    uint64_t *cost;
    uint64_t **runs; /* stb_ds array: its cost in each run, when there were several */
};

/* A node of the calling-context tree. A parent comes before its children; own costs sum to the totals. */
struct profile_context {
    uint32_t parent; /* PROFILE_NONE for a root */
    uint32_t function;
    uint64_t calls; /* from the parent; 0 where stacks were sampled */
    uint64_t *cost;
};

/* A line of source in a function, or in what was inlined into it. All zero is an unknown line of the function. */
struct profile_position {
    uint32_t file; /* 0 if `line` is */
    uint32_t line;
    uint32_t inlined; /* one more than the row of the innermost inlined call around it; or 0 */
};

/* See profile/inlining.h. A call comes after the one around its site. */
struct profile_inlined_call {
    uint32_t symbol; /* of the function that was inlined, as a row of `inlined_symbols` */
    struct profile_position site;
};

/* A place where one function calls or jumps to another. See profile/sites.h. It is a key, so it has no padding. */
struct profile_call_site {
    uint64_t address; /* of the instruction, in the same terms as its function's; 0 if unknown */
    uint32_t callee;
    uint32_t caller; /* PROFILE_NONE for the start of a thread */
    struct profile_position position;
    uint32_t is_inlined; /* only after profile_expand_inlined; never saved */
};

/* The part of a context that one chain of call sites leads to. A parent comes before its children. */
struct profile_site_context {
    uint32_t parent; /* PROFILE_NONE for a root */
    uint32_t site, context;
    uint64_t calls;
    uint64_t *cost;
};

/* A function, with no caller and no site; a call, with no site; or a call site. See profile/corrections.h. */
struct correction_target {
    uint32_t caller, callee, site;
};

struct profile_correction {
    struct correction_target key;
    uint64_t *value;
};

/* An instruction of a virtual machine, or of LLVM IR. */
struct profile_opcode {
    const char *name;
    uint64_t executions;
    uint64_t *cost;      /* inside the handler */
    uint64_t *inclusive; /* with what the handler calls */
};

struct profile_opcode_pair {
    uint32_t first, second;
    uint64_t executions;
};

/* A named part of the whole, such as "GC". Groups do not overlap. */
struct profile_group {
    const char *name;
    uint64_t *cost;
};

/* A source file, for instructions. */
struct profile_file {
    const char *path;
    const char *md5; /* of the text that was compiled, in hexadecimal; PROFILE_MD5_STALE; or NULL if unknown */
    enum profile_owner owner;
};

/* No one text is known to fit the lines: the file changed after the build, or several versions of it were counted. */
#define PROFILE_MD5_STALE "stale"

/* How the run was made. Two profiles that disagree on one of the FACT_* keys get a warning in a diff. */
struct profile_fact {
    const char *key, *value;
};

#define FACT_CPU "cpu" /* the identity that the program saw: "x86-64-v3", or the model name if native */
#define FACT_ARCHITECTURE "architecture" /* of the machine code, as `uname -m` has it */
#define FACT_MODE "mode"                 /* "repeatable" or "native" */
#define FACT_LIBC "libc"                 /* its file name and build-id */
#define FACT_SCOPE "scope"               /* SCOPE_EVERYTHING, or the patterns of --only-in */
#define SCOPE_EVERYTHING "everything"
#define FACT_SEED "seed"
#define FACT_COST_MODEL "cost_model" /* its version, where --cycles gave the estimated cycles */
#define FACT_CACHE "cache"           /* the simulated geometry and latencies */

/* Set if contexts outgrew their room. Own costs and counts of calls are exact all the same. */
#define FACT_CONTEXTS "contexts"
#define CONTEXTS_CUT "cut"       /* so are the inclusive costs of functions and calls, by their corrections */
#define CONTEXTS_MERGED "merged" /* no inclusive cost is */

enum profile_remark_kind {
    REMARK_WARNING,
    REMARK_NOTE,   /* worth knowing, with nothing wrong */
    REMARK_VARIES, /* something that can still differ between repeatable runs */
    REMARK_KIND_COUNT
};

struct profile {
    const char *collector; /* the command that made it: "count", "stat", "sample", "opcodes" or "ir" */
    const char **command;
    int exit_code, exit_signal; /* the signal is 0 unless it killed the program */
    bool exit_unknown;          /* of a process that tally did not start; both of those are then 0 */
    bool complete;
    const char **remarks[REMARK_KIND_COUNT];
    struct profile_fact *facts;

    struct profile_event *events;
    uint32_t row_events;
    bool has_rows;
    bool is_outline; /* it was loaded without its instructions and call sites */

    struct profile_image *images;
    struct profile_function *functions;
    struct profile_process *processes;
    struct profile_thread *threads;
    struct profile_region *regions;
    uint64_t **selected_runs; /* the `runs` of the region that filters will add; never saved */
    struct profile_context *contexts;
    struct profile_call_site *call_sites;
    struct profile_site_context *site_contexts; /* only with costs by instruction */
    struct profile_correction *corrections;     /* an stb_ds map */
    struct profile_inlined_call *inlined_calls;
    const char **inlined_symbols; /* still mangled: there are very many, and few are ever shown */
    struct profile_opcode *opcodes;
    struct profile_opcode_pair *opcode_pairs;
    struct profile_group *groups;
    struct profile_file *files;
    struct profile *script, *mixed; /* after --script: see profile/script.h */

    struct arena arena;
    struct profile_index *index;
    struct call_graph *call_graph; /* see profile/calls.h */
    struct profile *expanded;      /* a copy in which inlined functions are functions, if select.c has needed one */
};

/* Starts complete and empty. `command` ends in NULL, and may be NULL. */
struct profile *profile_new(const char *collector, char *const *command) __attribute__((returns_nonnull));
void profile_free(struct profile *profile);

/* A copy that lives as long as the profile, for string fields that are set directly. NULL stays NULL. */
const char *profile_text(struct profile *profile, const char *text);
/* Takes the exit code or signal from a status that wait() gave. */
void profile_set_exit(struct profile *profile, int wait_status);
/* As a shell would give it: 128+N after signal N. */
int profile_exit_status(const struct profile *profile);
void profile_set_fact(struct profile *profile, const char *key, const char *value);
/* Or NULL. */
const char *profile_fact(const struct profile *profile, const char *key);

/* A profile that does not say was made when tally had only the one. */
static inline const char *profile_architecture(const struct profile *profile) {
    const char *name = profile_fact(profile, FACT_ARCHITECTURE);
    return name != NULL ? name : "x86_64";
}

bool profile_has_merged_contexts(const struct profile *profile);
bool profile_has_inexact_calls(const struct profile *profile);
/* Whether its instructions and opcodes are those of LLVM IR, and so have no machine code. */
bool profile_is_of_ir(const struct profile *profile);
/* Adds one line, unless the profile has it already. */
void profile_remark(struct profile *profile, enum profile_remark_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void profile_copy_remarks(struct profile *profile, const struct profile *from, enum profile_remark_kind kind);
/* Marks the profile incomplete, with the reason as a warning. */
void profile_incomplete(struct profile *profile, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Each of these adds a row with a cost of zero, and returns its index. */
uint32_t profile_add_event(struct profile *profile, const char *name, enum profile_source source);
uint32_t profile_add_image(struct profile *profile, const char *name, const char *path, const char *build_id);
uint32_t profile_add_function(struct profile *profile, uint32_t image, const char *name, uint64_t address);
uint32_t profile_add_process(struct profile *profile, uint32_t pid, uint32_t parent_pid, const char *name);
uint32_t profile_add_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name);

/* Each of these finds a row, or adds it, and returns its index. */
uint32_t profile_region(struct profile *profile, const char *name);
uint32_t profile_opcode(struct profile *profile, const char *name);
uint32_t profile_opcode_pair(struct profile *profile, uint32_t first, uint32_t second);
uint32_t profile_group(struct profile *profile, const char *name);
uint32_t profile_file(struct profile *profile, const char *path);
uint32_t profile_context(struct profile *profile, uint32_t parent, uint32_t function);

/* NULL changes nothing. A second, different hash makes the file stale. */
void profile_set_file_md5(struct profile *profile, uint32_t file, const char *md5);
void profile_add_alias(struct profile *profile, uint32_t function, const char *alias);
void profile_clear_groups(struct profile *profile);
/* Or PROFILE_NONE. */
uint32_t profile_find_region(const struct profile *profile, const char *name);
uint32_t profile_find_event(const struct profile *profile, const char *name);
/* Whether amounts of the two can be added or compared. */
bool profile_events_alike(const struct profile_event *a, const struct profile_event *b);
/* The largest of its runs less the smallest. */
uint64_t profile_event_spread(const struct profile_event *event);
/* A cost of zero. */
uint64_t *profile_new_cost(struct profile *profile) __attribute__((returns_nonnull));
/* Sets each image's cost, and the total of each row event, to the sum over the functions. */
void profile_sum_functions(struct profile *profile);

/* The total before any filter, which is what regions and opcodes are a share of. */
static inline uint64_t profile_event_whole(const struct profile_event *event) {
    return event->total + event->filtered_out;
}

static inline void profile_add_cost(const struct profile *profile, uint64_t *sum, const uint64_t *cost) {
    for (uint32_t event = 0; event < profile->row_events; event++) {
        sum[event] += cost[event];
    }
}

static inline bool profile_cost_is_zero(const struct profile *profile, const uint64_t *cost) {
    uint64_t any = 0;
    for (uint32_t event = 0; event < profile->row_events; event++) {
        any |= cost[event];
    }
    return any == 0;
}
