#include "report/page/flame.h"

#include "base/tree.h"
#include "report/page/functions.h"
#include "report/page/html.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A compiler has millions of contexts. The page gets the widest, and they still include what is left out. */
enum { MOST_FRAMES = 12000, MOST_EVENTS = 4, ROOT = 0, SHARE_BITS = 64 };

/* A frame has one amount in each series. A profile has a series for each event; a diff has OLD, NEW and this one, the
 * sum of the sizes of the changes. */
enum { MOVED = SIDES, DIFF_SERIES };

struct label {
    const char *name, *image;
    uint32_t number; /* on the page, from 1; 0 while no frame there has it */
};

struct frame {
    uint32_t parent, label; /* a parent comes before its children */
    uint64_t calls;
    uint64_t own[MOST_EVENTS], total[MOST_EVENTS];
};

struct flame {
    struct page *page;
    const struct diff *diff; /* or NULL */
    bool has_stacks, has_merged_stacks;
    size_t series;
    const struct profile_event *events[MOST_EVENTS]; /* of each series */
    struct label *labels;                            /* stb_ds arrays and maps */
    struct frame *frames;
    struct {
        char *key;
        uint32_t value;
    } * label_index;
    struct tree frame_index;
    struct arena arena;
};

static uint32_t find_label(struct flame *flame, const char *name, const char *image) {
    char *key = arena_format(&flame->arena, "%s\n%s", image, name);
    if (shgeti(flame->label_index, key) < 0) {
        shput(flame->label_index, key, arrlenu(flame->labels));
        arrput(flame->labels, ((struct label){name, image, 0}));
    }
    return shget(flame->label_index, key);
}

static uint32_t find_frame(struct flame *flame, uint32_t parent, uint32_t label) {
    uint32_t frame;
    if (tree_enter(&flame->frame_index, parent, label, &frame)) {
        arrput(flame->frames, ((struct frame){.parent = parent, .label = label}));
    }
    return frame;
}

/* One profile's part: `count` of its events go to the series from `side` on. */
struct part {
    const struct profile *profile;
    int side;
    const uint32_t *events;
    size_t count;
};

static void add_cost(struct flame *flame, const struct part *part, uint32_t frame, const uint64_t *cost) {
    for (size_t i = 0; i < part->count; i++) {
        flame->frames[frame].own[part->side + i] += cost[part->events[i]];
    }
}

static uint32_t label_function(struct flame *flame, const struct part *part, const struct profile_function *function) {
    const struct diff *diff = flame->diff;
    if (diff == NULL) {
        return find_label(flame, function->name, part->profile->images[function->image].name);
    }
    return find_label(flame, diff_function_name(diff, part->side, function->image, function->name, &flame->arena),
                      diff->images.keys[part->side][function->image]);
}

static void add_part(struct flame *flame, const struct part *part) {
    const struct profile *profile = part->profile;
    flame->has_merged_stacks |= flame->has_stacks && profile_has_merged_contexts(profile);
    if (flame->frames == NULL) {
        find_frame(flame, TREE_NO_PARENT, find_label(flame, "all", ""));
    }
    uint32_t *labels = arena_allocate(&flame->arena, arrlenu(profile->functions) * sizeof *labels);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        labels[i] = label_function(flame, part, &profile->functions[i]);
        if (!flame->has_stacks) {
            const char *image = flame->labels[labels[i]].image;
            uint32_t parent = find_frame(flame, ROOT, find_label(flame, image, image));
            add_cost(flame, part, find_frame(flame, parent, labels[i]), profile->functions[i].cost);
        }
    }
    uint32_t *frames = arena_allocate(&flame->arena, arrlenu(profile->contexts) * sizeof *frames);
    for (size_t i = 0; flame->has_stacks && i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        uint32_t parent = context->parent != PROFILE_NONE ? frames[context->parent] : ROOT;
        frames[i] = find_frame(flame, parent, labels[context->function]);
        flame->frames[frames[i]].calls += context->calls;
        add_cost(flame, part, frames[i], context->cost);
    }
}

static void sum_frames(struct flame *flame) {
    for (size_t i = arrlenu(flame->frames); i-- > 0;) {
        struct frame *frame = &flame->frames[i];
        if (flame->diff != NULL) {
            uint64_t old = frame->own[OLD], new = frame->own[NEW];
            frame->own[MOVED] = new > old ? new - old : old - new;
        }
        for (size_t series = 0; series < flame->series; series++) {
            frame->total[series] += frame->own[series];
            if (i != ROOT) {
                flame->frames[frame->parent].total[series] += frame->total[series];
            }
        }
    }
}

struct ranked {
    double share; /* its largest in any series, so never more than its parent's */
    uint32_t frame;
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    return a->share != b->share ? ORDER(b->share, a->share) : ORDER(a->frame, b->frame);
}

static double share_of(const struct flame *flame, uint32_t frame) {
    double largest = frame == ROOT;
    for (size_t series = 0; series < flame->series; series++) {
        double share = (double)flame->frames[frame].total[series] / (double)flame->frames[ROOT].total[series];
        largest = share > largest ? share : largest;
    }
    return largest;
}

/* Returns an stb_ds array, widest first, that has at least the frames to keep; and counts those with any cost. Sorting
 * millions would take a second, so it leaves out those below a power of two that enough shares reach. */
static struct ranked *rank_widest(const struct flame *flame, size_t *with_cost) {
    size_t counts[SHARE_BITS + 1] = {0}; /* counts[i] is of the shares from 2^-i up to twice that */
    for (uint32_t i = 0; i < arrlenu(flame->frames); i++) {
        double share = share_of(flame, i);
        if (share > 0) {
            counts[share < 1 ? -ilogb(share) : 0]++;
            ++*with_cost;
        }
    }
    double least = 2;
    for (size_t i = 0, reached = 0; reached < MOST_FRAMES && i < COUNT_OF(counts); i++) {
        reached += counts[i];
        least /= 2;
    }
    struct ranked *ranks = NULL;
    for (uint32_t i = 0; i < arrlenu(flame->frames); i++) {
        struct ranked rank = {share_of(flame, i), i};
        if (rank.share >= least) {
            arrput(ranks, rank);
        }
    }
    arrsort(ranks, compare_ranked);
    return ranks;
}

/* Keeps the widest frames, a parent still before its children. Returns how many others had a cost. */
static size_t keep_widest(struct flame *flame) {
    size_t with_cost = 0;
    struct ranked *ranks = rank_widest(flame, &with_cost);
    uint32_t *places = arena_allocate(&flame->arena, arrlenu(flame->frames) * sizeof *places);
    struct frame *kept = NULL;
    for (uint32_t i = 0; i < arrlenu(ranks) && i < MOST_FRAMES; i++) {
        struct frame frame = flame->frames[ranks[i].frame];
        places[ranks[i].frame] = i;
        frame.parent = i != ROOT ? places[frame.parent] : ROOT;
        arrput(kept, frame);
    }
    arrfree(ranks);
    arrfree(flame->frames);
    flame->frames = kept;
    return with_cost - arrlenu(kept);
}

/* A function's number; or for the root and the images, two texts. */
static void write_label(const struct flame *flame, const struct label *label, struct json *json) {
    const struct page_function *function = page_functions_find(flame->page->functions, label->name, label->image);
    if (function != NULL && strcmp(function->image, label->image) == 0) {
        json_count(json, NULL, function->number);
        return;
    }
    char *texts[] = {html_label(label->name), html_label(label->image)};
    json_begin_array(json, NULL);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_text(json, NULL, texts[i]);
        free(texts[i]);
    }
    json_end_array(json);
}

static void write_labels(struct flame *flame, struct json *json) {
    json_begin_array(json, "labels");
    for (uint32_t i = 0, count = 0; i < arrlenu(flame->frames); i++) {
        struct label *label = &flame->labels[flame->frames[i].label];
        if (label->number == 0) {
            label->number = ++count;
            write_label(flame, label, json);
        }
    }
    json_end_array(json);
}

/* "PARENT LABEL CALLS", then "TOTAL OWN" for each series. It is text because a script's numbers have only 53 bits. */
static void write_frame(const struct flame *flame, const struct frame *frame, struct json *json) {
    char text[(3 + 2 * MOST_EVENTS) * sizeof "18446744073709551615"];
    int used = snprintf(text, sizeof text, "%u %u %" PRIu64, frame->parent, flame->labels[frame->label].number - 1,
                        frame->calls);
    for (size_t i = 0; i < flame->series; i++) {
        used += snprintf(text + used, sizeof text - used, " %" PRIu64 " %" PRIu64, frame->total[i], frame->own[i]);
    }
    json_text(json, NULL, text);
}

static void write_json(struct flame *flame, struct json *json) {
    json_begin_object(json, NULL);
    json_bool(json, "isDiff", flame->diff != NULL);
    json_bool(json, "hasStacks", flame->has_stacks);
    json_count(json, "omitted", keep_widest(flame));
    json_begin_array(json, "series");
    for (size_t i = 0; i < flame->series; i++) {
        json_begin_object(json, NULL);
        json_text(json, "name", flame->events[i]->name);
        json_text(json, "source",
                  flame->has_merged_stacks ? HTML_APPROXIMATE : profile_source_names[flame->events[i]->source]);
        json_text(json, "unit", flame->events[i]->unit);
        json_end_object(json);
    }
    json_end_array(json);
    write_labels(flame, json);
    json_begin_array(json, "frames");
    for (size_t i = 0; i < arrlenu(flame->frames); i++) {
        write_frame(flame, &flame->frames[i], json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void finish(struct flame *flame) {
    FILE *out = flame->page->out;
    sum_frames(flame);
    fputs("<section class=\"flame\"><script type=\"application/json\">", out);
    write_json(flame, &(struct json){.out = out});
    fputs("</script></section>\n", out);
    arrfree(flame->labels);
    arrfree(flame->frames);
    shfree(flame->label_index);
    tree_free(&flame->frame_index);
    arena_free(&flame->arena);
}

void flame_write_profile(struct page *page, const struct figures *figures) {
    const struct profile *profile = page->profile;
    struct flame flame = {page, .has_stacks = profile->contexts != NULL, .series = 1};
    uint32_t events[MOST_EVENTS] = {figures->lead};
    for (size_t i = 0; i < figures->count && flame.series < MOST_EVENTS; i++) {
        uint32_t event = figures->columns[i].event;
        if (event != figures->lead && profile->events[event].total != 0) {
            events[flame.series++] = event;
        }
    }
    for (size_t i = 0; i < flame.series; i++) {
        flame.events[i] = &profile->events[events[i]];
    }
    add_part(&flame, &(struct part){profile, 0, events, flame.series});
    finish(&flame);
}

void flame_write_diff(struct page *page, const struct diff *diff) {
    const struct profile_event *event = diff->lead->sides[NEW];
    struct flame flame = {page, diff,
                          .has_stacks = diff->profiles[OLD]->contexts != NULL && diff->profiles[NEW]->contexts != NULL,
                          .series = DIFF_SERIES, .events = {event, event, event}};
    for (int side = OLD; side < SIDES; side++) {
        add_part(&flame, &(struct part){diff->profiles[side], side, &diff->lead->index[side], 1});
    }
    finish(&flame);
}
