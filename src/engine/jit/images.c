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

/* The blocks of one area. A file may have several, as it does once BOLT has been at it. */
struct image {
    struct range range; /* of its blocks */
    uint64_t limit;     /* while saving: where its area ends */
    uint64_t base;
    uint64_t hash; /* of its lines */
    uint32_t mapping;
    uint32_t first_lines, end_lines;
    enum { IMAGE_UNUSED, IMAGE_DORMANT, IMAGE_MATCHED, IMAGE_AWAKE } state;
};

static struct image *image_at(uint32_t row) {
    return ARRAY_AT(&jit.saved.images, struct image, row);
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define EACH_IMAGE(image) for (struct image *image = image_at(0); image < image_at(jit.saved.images.count); image++)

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
    EACH_IMAGE(image) {
        if (lies_in(image, code) && !matches(image, code)) {
            return true;
        }
    }
    return false;
}

/* The areas of one file share a row of MAPPINGS, and no other file may have it. */
static bool has_right_mapping(const struct image *image, const struct new_code *code) {
    return code->mapping != NONE ? code->mapping == image->mapping
                                 : mapping_row(image->mapping)->kind == MAPPING_UNUSED;
}

uint32_t images_claim(const struct new_code *code) {
    uint32_t claimed = NONE;
    EACH_IMAGE(image) {
        if (!lies_in(image, code)) {
            continue;
        }
        if (has_right_mapping(image, code) && (claimed == NONE || claimed == image->mapping) && matches(image, code)) {
            image->state = IMAGE_AWAKE;
            claimed = image->mapping;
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

static bool holds(const struct image *image, const struct counts_block *row) {
    return image->mapping == row->mapping && row->address >= image->range.start && row->address < image->limit;
}

/* Or NONE, if the program no longer has that code there. */
static uint32_t find_image(const struct counts_block *row) {
    EACH_IMAGE(image) {
        if (holds(image, row)) {
            return image - image_at(0);
        }
    }
    struct code_area area;
    if (!runtime.guest->find_code(row->address, &area) || area.mapping != row->mapping) {
        return NONE;
    }
    EACH_IMAGE(image) {
        if (image->state == IMAGE_AWAKE && image->limit == area.end) {
            return image - image_at(0);
        }
    }
    *ARRAY_PUSH(&jit.saved.images, struct image) = (struct image){
        {UINT64_MAX, 0}, area.end, mapping_row(row->mapping)->base, .mapping = row->mapping, .state = IMAGE_AWAKE};
    return jit.saved.images.count - 1;
}

/* A file can be overwritten under the program, which the engine does not notice. */
static void measure_images(void) {
    struct map latest = {0}; /* by mapping */
    for (uint32_t block = 0; block < jit.blocks.count; block++) {
        if (block_get(block)->flags & BLOCK_RETIRED) {
            continue;
        }
        const struct counts_block *row = block_row(block);
        uint32_t *found = map_place(&latest, row->mapping);
        *found = *found != NONE && holds(image_at(*found), row) ? *found : find_image(row);
        struct image *image = *found != NONE ? image_at(*found) : NULL;
        uint64_t end = row->address + row->size;
        if (image != NULL && image->state == IMAGE_DORMANT) {
            continue;
        }
        if (image == NULL || end > image->limit || !images_can_keep(block) || !block_is_current(block)) {
            block_retire(block);
            continue;
        }
        image->range.start = row->address < image->range.start ? row->address : image->range.start;
        image->range.end = end > image->range.end ? end : image->range.end;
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

/* Forgets all other images. */
static void keep_dormant(void) {
    struct array old = jit.saved.lines;
    uint32_t kept = 0;
    jit.saved.lines = (struct array){0};
    EACH_IMAGE(image) {
        if (image->state != IMAGE_DORMANT) {
            continue;
        }
        uint32_t first = jit.saved.lines.count;
        for (uint32_t row = image->first_lines; row < image->end_lines; row++) {
            *ARRAY_PUSH(&jit.saved.lines, struct lines) = *ARRAY_AT(&old, struct lines, row);
        }
        image->first_lines = first;
        image->end_lines = jit.saved.lines.count;
        image->limit = image->range.end;
        *image_at(kept++) = *image;
    }
    jit.saved.images.count = kept;
}

void images_describe(void) {
    uint8_t copy[GRANULE];
    keep_dormant();
    measure_images();
    EACH_IMAGE(image) {
        if (image->state == IMAGE_AWAKE) {
            list_lines(image);
            image->hash = hash_lines(image, copy);
        }
    }
}

void images_archive(struct archive *archive) {
    archive_array(archive, &jit.saved.images, sizeof(struct image));
    archive_array(archive, &jit.saved.lines, sizeof(struct lines));
    EACH_IMAGE(image) {
        image->state = archive->is_loading ? IMAGE_DORMANT : image->state;
    }
}
