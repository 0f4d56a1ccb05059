#include "engine/jit/images.h"

#include "engine/jit/block.h"
#include "engine/runtime/guest.h"

#define XXH_INLINE_ALL
#define XXH_VECTOR XXH_SCALAR
#include <xxhash.h>

enum { LINE = GRANULE / 64 };

/* The lines of one granule that hold a byte of some block. */
struct lines {
    uint64_t granule;
    uint64_t set;
};

/* There is one for each row of MAPPINGS that there was at the last save. */
struct image {
    struct range range; /* of its blocks; empty if it has none */
    uint64_t base;
    uint64_t hash; /* of its lines */
    uint32_t first_lines, end_lines;
    enum { IMAGE_UNUSED, IMAGE_DORMANT, IMAGE_MATCHED, IMAGE_AWAKE } state;
};

static struct image *image_at(uint32_t mapping) {
    return ARRAY_AT(&jit.saved.images, struct image, mapping);
}

/* With `copy`, memory that cannot be read is no fault. */
static uint64_t hash_lines(const struct image *image, uint8_t copy[GRANULE]) {
    uint64_t hash = 0;
    for (uint32_t row = image->first_lines; row < image->end_lines; row++) {
        struct lines lines = *ARRAY_AT(&jit.saved.lines, struct lines, row);
        while (lines.set != 0) {
            uint64_t rest = lines.set & (lines.set + (lines.set & -lines.set)); /* without its lowest run of ones */
            uint64_t start = lines.granule * GRANULE + (uint64_t)__builtin_ctzl(lines.set) * LINE;
            size_t size = (size_t)__builtin_popcountl(lines.set ^ rest) * LINE;
            if (copy != NULL && !guest_read_code(copy, start, size)) {
                return 0;
            }
            hash = XXH64(copy != NULL ? copy : (const uint8_t *)start, size, hash);
            lines.set = rest;
        }
    }
    return hash;
}

/* ---- Loading ---- */

static bool lies_in(const struct image *image, const struct new_code *code) {
    return (image->state == IMAGE_DORMANT || image->state == IMAGE_MATCHED) && image->range.start < code->range.end &&
           code->range.start < image->range.end;
}

static bool matches(struct image *image, const struct new_code *code) {
    if (image->state == IMAGE_DORMANT && image->base == code->base && image->range.start >= code->range.start &&
        image->range.end <= code->steady_end && hash_lines(image, NULL) == image->hash) {
        image->state = IMAGE_MATCHED;
    }
    return image->state == IMAGE_MATCHED;
}

bool images_differ(const struct new_code *code) {
    for (uint32_t mapping = 0; mapping < jit.saved.images.count; mapping++) {
        if (lies_in(image_at(mapping), code) && !matches(image_at(mapping), code)) {
            return true;
        }
    }
    return false;
}

uint32_t images_claim(const struct new_code *code) {
    uint32_t claimed = NONE;
    for (uint32_t mapping = 0; mapping < jit.saved.images.count; mapping++) {
        struct image *image = image_at(mapping);
        if (!lies_in(image, code)) {
            continue;
        }
        if (claimed == NONE && matches(image, code)) {
            image->state = IMAGE_AWAKE;
            claimed = mapping;
        } else {
            uint32_t dropped = jit.dropped;
            image->state = IMAGE_UNUSED;
            block_retire_range(image->range.start, image->range.end);
            jit.saved.dropped += jit.dropped - dropped;
        }
    }
    return claimed;
}

/* ---- Saving ---- */

bool images_can_keep(uint32_t block) {
    return !(block_get(block)->flags & (BLOCK_RETIRED | BLOCK_VOLATILE | BLOCK_REQUESTS)) &&
           mapping_row(block_row(block)->mapping)->kind == MAPPING_FILE;
}

/* A file can be overwritten under the program, which the engine does not notice. */
static void measure_images(void) {
    for (uint32_t block = 0; block < jit.blocks.count; block++) {
        const struct counts_block *row = block_row(block);
        struct image *image = image_at(row->mapping);
        if (image->state == IMAGE_DORMANT) {
            continue;
        }
        if (!images_can_keep(block) || !block_is_current(block)) {
            block_retire(block);
            continue;
        }
        image->range.start = row->address < image->range.start ? row->address : image->range.start;
        image->range.end = row->address + row->size > image->range.end ? row->address + row->size : image->range.end;
    }
}

/* The lines of a granule from one byte to another, both given by their distance from its start. */
static uint64_t lines_between(uint64_t first, uint64_t last) {
    return (UINT64_MAX << first / LINE) & (UINT64_MAX >> (63 - last / LINE));
}

static void list_lines(struct image *image) {
    image->first_lines = jit.saved.lines.count;
    uint64_t carried = 0; /* by blocks that begin in the granule before */
    for (uint64_t granule = image->range.start / GRANULE; granule * GRANULE < image->range.end; granule++) {
        uint64_t set = carried;
        carried = 0;
        for (uint32_t block = map_get(&jit.blocks_by_granule, granule); block != NONE;
             block = block_get(block)->next_in_granule) {
            uint64_t first = block_row(block)->address % GRANULE, last = first + block_row(block)->size - 1;
            set |= lines_between(first, last < GRANULE ? last : GRANULE - 1);
            carried |= last < GRANULE ? 0 : lines_between(0, last - GRANULE);
        }
        if (set != 0) {
            *ARRAY_PUSH(&jit.saved.lines, struct lines) = (struct lines){granule, set};
        }
    }
    image->end_lines = jit.saved.lines.count;
}

static void describe(uint32_t mapping) {
    struct image *image = image_at(mapping);
    struct code_area area;
    if (!runtime.guest->find_code(image->range.start, &area) || area.mapping != mapping ||
        area.end < image->range.end) {
        block_retire_range(image->range.start, image->range.end);
        return;
    }
    uint8_t copy[GRANULE];
    list_lines(image);
    image->base = mapping_row(mapping)->base;
    image->hash = hash_lines(image, copy);
    image->state = IMAGE_AWAKE;
}

/* Forgets all else about the images. */
static void keep_dormant_lines(void) {
    struct array old = jit.saved.lines;
    jit.saved.lines = (struct array){0};
    for (uint32_t mapping = 0; mapping < jit.saved.images.count; mapping++) {
        struct image *image = image_at(mapping);
        if (image->state != IMAGE_DORMANT) {
            *image = (struct image){.range = {UINT64_MAX, 0}};
            continue;
        }
        uint32_t first = jit.saved.lines.count;
        for (uint32_t row = image->first_lines; row < image->end_lines; row++) {
            *ARRAY_PUSH(&jit.saved.lines, struct lines) = *ARRAY_AT(&old, struct lines, row);
        }
        image->first_lines = first;
        image->end_lines = jit.saved.lines.count;
    }
}

void images_describe(void) {
    array_extend(&jit.saved.images, ledger.tables[TABLE_MAPPINGS].count - jit.saved.images.count, sizeof(struct image));
    keep_dormant_lines();
    measure_images();
    for (uint32_t mapping = 0; mapping < jit.saved.images.count; mapping++) {
        if (image_at(mapping)->state != IMAGE_DORMANT && image_at(mapping)->range.end != 0) {
            describe(mapping);
        }
    }
}

void images_archive(struct archive *archive) {
    archive_array(archive, &jit.saved.images, sizeof(struct image));
    archive_array(archive, &jit.saved.lines, sizeof(struct lines));
    for (uint32_t mapping = 0; archive->is_loading && mapping < jit.saved.images.count; mapping++) {
        image_at(mapping)->state = image_at(mapping)->state != IMAGE_UNUSED ? IMAGE_DORMANT : IMAGE_UNUSED;
    }
}
