/* A treap by address, in which each node knows the largest gap below it. */
#include "engine/linux/areas.h"

#include "engine/linux/state.h"

struct area_node {
    struct area area;
    struct area_node *left, *right;
    uint64_t rank;
    struct range range; /* of its tree */
    uint64_t gap;
};

static struct area past_all = {UINT64_MAX, UINT64_MAX, .file = NONE};

static uint64_t greater(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static uint64_t distance(uint64_t from, uint64_t to) {
    return to > from ? to - from : 0;
}

static struct area_node *measure(struct area_node *node) {
    const struct area_node *left = node->left, *right = node->right;
    node->range =
        (struct range){left ? left->range.start : node->area.start, right ? right->range.end : node->area.end};
    node->gap = greater(left ? greater(left->gap, distance(left->range.end, node->area.start)) : 0,
                        right ? greater(right->gap, distance(node->area.end, right->range.start)) : 0);
    return node;
}

struct halves {
    struct area_node *below, *rest;
};

static struct halves cut(struct area_node *node, uint64_t address) {
    if (node == NULL) {
        return (struct halves){0};
    }
    if (node->area.start < address) {
        struct halves halves = cut(node->right, address);
        node->right = halves.below;
        return (struct halves){measure(node), halves.rest};
    }
    struct halves halves = cut(node->left, address);
    node->left = halves.rest;
    return (struct halves){halves.below, measure(node)};
}

static struct area_node *join(struct area_node *low, struct area_node *high) {
    if (low == NULL || high == NULL) {
        return low != NULL ? low : high;
    }
    if (low->rank > high->rank) {
        low->right = join(low->right, high);
        return measure(low);
    }
    high->left = join(low, high->left);
    return measure(high);
}

/* Makes `next` follow the last area of a tree. */
static void lead_to(struct area_node *tree, struct area *next) {
    for (; tree != NULL; tree = tree->right) {
        tree->area.next = tree->right == NULL ? next : tree->area.next;
    }
}

static struct area *first_from(struct area_node *node, uint64_t address) {
    struct area *found = &past_all;
    while (node != NULL) {
        found = node->area.end > address ? &node->area : found;
        node = node->area.end > address ? node->left : node->right;
    }
    return found;
}

struct area *maps_from(uint64_t address) {
    return first_from(process.areas.root, address);
}

static struct area *hang(struct area_node *node) {
    struct halves halves = cut(process.areas.root, node->area.start);
    node->left = node->right = NULL;
    node->rank = hash_bytes(0, &node->area.start, sizeof node->area.start);
    node->area.next = first_from(halves.rest, 0);
    lead_to(halves.below, &node->area);
    process.areas.root = join(join(halves.below, measure(node)), halves.rest);
    return &node->area;
}

/* A node is in use if its area has an end. */
static void set_aside(struct area_node *node) {
    node->area.end = 0;
    node->left = process.areas.unused;
    process.areas.unused = node;
}

struct area *areas_insert(struct area area) {
    struct area_node *node = process.areas.unused;
    process.areas.unused = node != NULL ? node->left : NULL;
    node = node != NULL ? node : ARRAY_PUSH(&process.areas.nodes, struct area_node);
    uint64_t end = area.end;
    area.end = 0;
    node->area = area;
    __atomic_store_n(&node->area.end, end, __ATOMIC_RELEASE);
    return hang(node);
}

void areas_erase(struct area *area) {
    struct halves outer = cut(process.areas.root, area->start);
    struct halves inner = cut(outer.rest, area->start + 1);
    lead_to(outer.below, area->next);
    process.areas.root = join(outer.below, inner.rest);
    set_aside((struct area_node *)area);
}

/* Of two areas that overlap, the first was taking the other in, or had yet to give it up. */
void areas_rebuild(void) {
    struct area_node *nodes = process.areas.nodes.rows;
    process.areas.root = process.areas.unused = NULL;
    for (struct area_node *node = nodes; node < nodes + process.areas.nodes.count; node++) {
        struct area *other = maps_from(node->area.start);
        if (node->area.end == 0 || other->start <= node->area.start) {
            set_aside(node);
            continue;
        }
        if (other->start < node->area.end) {
            areas_erase(other);
        }
        hang(node);
    }
}

/* No other tree has an area in `free`. */
static uint64_t room_in(const struct area_node *node, struct range free, uint64_t size) {
    if (distance(free.start, free.end) < size || node == NULL) {
        return distance(free.start, free.end) < size ? 0 : free.end - size;
    }
    uint64_t at_edges = greater(distance(free.start, node->range.start), distance(node->range.end, free.end));
    if (greater(node->gap, at_edges) < size) {
        return 0;
    }
    uint64_t above = room_in(node->right, (struct range){greater(free.start, node->area.end), free.end}, size);
    free.end = node->area.start < free.end ? node->area.start : free.end;
    return above != 0 ? above : room_in(node->left, free, size);
}

uint64_t maps_find_room(uint64_t size, uint64_t bottom, uint64_t top) {
    return room_in(process.areas.root, (struct range){bottom, top}, size);
}
