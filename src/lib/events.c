#include "lib/events.h"

#include "lib/error.h"
#include "lib/system.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    enum tally_event_class class;
} kinds[TALLY_KIND_COUNT] = {
#define X(KIND, name, CLASS) {name, TALLY_CLASS_##CLASS},
    TALLY_EVENTS(X)
#undef X
        {NULL, TALLY_CLASS_HARDWARE},
};

static const struct {
    const char *name;
    enum tally_kind kind;
} aliases[] = {
    {"cpu-cycles", TALLY_KIND_CYCLES},         {"branch-instructions", TALLY_KIND_BRANCHES},
    {"faults", TALLY_KIND_PAGE_FAULTS},        {"cs", TALLY_KIND_CONTEXT_SWITCHES},
    {"migrations", TALLY_KIND_CPU_MIGRATIONS},
};

static const struct {
    const char *suffix;
    unsigned modes;
} suffixes[] = {{":u", TALLY_MODE_USER}, {":k", TALLY_MODE_KERNEL}, {":uk", TALLY_MODE_BOTH}, {":ku", TALLY_MODE_BOTH}};

const char *tally_event_name(size_t index) {
    return index < TALLY_KIND_COUNT ? kinds[index].name : NULL;
}

const char *tally_source_name(tally_source source) {
    static const char *const names[] = {"none", "exact", "hardware", "kernel"};
    return names[(size_t)source < TALLY_COUNT_OF(names) ? source : TALLY_SOURCE_NONE];
}

enum tally_event_class tally_event_class(const struct tally_event *event) {
    return kinds[event->kind].class;
}

static int fold(char letter) {
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* Case does not matter, nor does '_' against '-'. */
static bool is_named(const char *text, size_t length, const char *name) {
    size_t same = 0;
    while (same < length && fold(text[same]) == fold(name[same])) {
        same++;
    }
    return same == length && name[same] == '\0';
}

/* Recognises the first `length` bytes of the name: a known event, or perf's "r" and a hexadecimal selector. */
static bool find_kind(struct tally_event *event, size_t length) {
    enum { RAW_TYPE = 4, MAX_DIGITS = 16 };
    for (enum tally_kind kind = 0; kind < TALLY_KIND_RAW; kind++) {
        if (is_named(event->name, length, kinds[kind].name)) {
            event->kind = kind;
            return true;
        }
    }
    for (size_t i = 0; i < TALLY_COUNT_OF(aliases); i++) {
        if (is_named(event->name, length, aliases[i].name)) {
            event->kind = aliases[i].kind;
            return true;
        }
    }
    size_t digits = strspn(event->name + 1, "0123456789abcdefABCDEF");
    if (event->name[0] != 'r' || digits != length - 1 || digits == 0 || digits > MAX_DIGITS) {
        return false;
    }
    event->raw.type = RAW_TYPE;
    event->raw.config = strtoull(event->name + 1, NULL, 16);
    return true;
}

/* Takes the modes from the name's suffix, if it has one. Returns the length of the rest. */
static size_t take_suffix(struct tally_event *event) {
    const char *colon = strrchr(event->name, ':');
    for (size_t i = 0; colon != NULL && i < TALLY_COUNT_OF(suffixes); i++) {
        if (is_named(colon, strlen(colon), suffixes[i].suffix)) {
            event->modes = suffixes[i].modes;
            event->modes_given = true;
            return (size_t)(colon - event->name);
        }
    }
    return strlen(event->name);
}

const char *tally_event_plain_name(const char *name, unsigned *modes) {
    struct tally_event event = {.kind = TALLY_KIND_RAW, .modes = TALLY_MODE_USER};
    strncpy(event.name, name, sizeof event.name - 1);
    find_kind(&event, take_suffix(&event));
    *modes = event.modes;
    return event.kind != TALLY_KIND_RAW ? kinds[event.kind].name : name;
}

/* Refuses the suffixes that the kernel would accept and then answer with a wrong number. */
static bool check_modes(const struct tally_event *event, bool sampled, tally_error *error) {
    bool is_whole = tally_event_is_kernels(event) || (tally_event_class(event) == TALLY_CLASS_CLOCK && !sampled);
    if (is_whole && event->modes != TALLY_MODE_BOTH) {
        return tally_fail(error, "'%s' cannot be split into user and kernel mode; drop the suffix", event->name);
    }
    return true;
}

static bool parse_event(struct tally_event *event, tally_event_resolver *resolver, tally_error *error) {
    if (!find_kind(event, take_suffix(event)) && (resolver == NULL || !resolver(event))) {
        return tally_fail(error, "unknown event '%s'; `tally stat --list` names the events", event->name);
    }
    enum tally_event_class class = tally_event_class(event);
    if (!event->modes_given) {
        event->modes = class == TALLY_CLASS_CLOCK || class == TALLY_CLASS_SOFTWARE ? TALLY_MODE_BOTH : TALLY_MODE_USER;
    }
    tally_fail(&event->why, "%s",
               class == TALLY_CLASS_EXACT ? "only tally's translator counts this; run the program under `tally count`"
                                          : "this operating system does not count it; choose another event");
    return true;
}

bool tally_events_parse(struct tally_events *events, const char *list, tally_event_resolver *resolver,
                        tally_error *error) {
    static const char separators[] = ", \t\r\n";
    size_t count_before = events->count;
    for (list += strspn(list, separators); *list != '\0'; list += strspn(list, separators)) {
        size_t length = strcspn(list, separators);
        if (events->count == TALLY_MAX_EVENTS) {
            return tally_fail(error, "more than %d events; measure them in several runs", TALLY_MAX_EVENTS);
        }
        struct tally_event *event = &events->list[events->count];
        if (length >= sizeof event->name) {
            return tally_fail(error, "unknown event '%.40s...': the name is too long", list);
        }
        *event = (struct tally_event){.kind = TALLY_KIND_RAW};
        memcpy(event->name, list, length);
        if (!parse_event(event, resolver, error) || !check_modes(event, events->sampled, error)) {
            return false;
        }
        events->count++;
        list += length;
    }
    return events->count > count_before || tally_fail(error, "no events named; try \"cycles,instructions\"");
}

tally_count tally_event_subtract(const struct tally_event *event, const struct tally_raw *before,
                                 const struct tally_raw *after) {
    tally_count count = {.event = event->name, .modes = event->modes};
    if (event->source == TALLY_SOURCE_NONE) {
        count.why = event->why.message;
        return count;
    }
    uint64_t value = after->value - before->value;
    int64_t enabled = (int64_t)(after->enabled_ns - before->enabled_ns);
    int64_t running = (int64_t)(after->running_ns - before->running_ns);
    if (running <= 0 && enabled > 0) {
        count.why = "other events held the processor's counters all the while; count fewer at once, or for longer";
        return count;
    }
    bool partial = running < enabled && running > 0;
    count.source = event->source;
    count.share = partial ? (double)running / (double)enabled : 1;
    count.value = partial ? (uint64_t)((unsigned __int128)value * (uint64_t)enabled / (uint64_t)running) : value;
    return count;
}
