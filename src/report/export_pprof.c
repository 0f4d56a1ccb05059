/* pprof's format: https://github.com/google/pprof/blob/main/proto/profile.proto
 *
 * A location is a line with its chain of inlined calls. A sample is one of those below a stack of call sites. */
#include "base/text.h"
#include "base/varint.h"
#include "profile/division.h"
#include "profile/inlining.h"
#include "report/export.h"
#include "report/figures.h"

#include <string.h>
#include <unistd.h>

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

/* Field numbers, by message. */
enum { TOP_SAMPLE_TYPE = 1, TOP_SAMPLE, TOP_MAPPING, TOP_LOCATION, TOP_FUNCTION, TOP_STRING, TOP_DEFAULT_TYPE = 14 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum {
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    MAPPING_HAS_INLINING
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

/* pprof's functions each have one file. */
struct function_key {
    const char *name, *file;
};

struct location_key {
    uint32_t function;
    struct profile_position position;
};

struct exporter {
    const struct profile *profile;
    FILE *out;
    struct figures figures;
    uint64_t strings; /* how many have been written */
    /* Each id is one more than the place in its map. */
    struct {
        struct function_key key;
    } * functions;
    struct {
        struct location_key key;
    } * locations;
    struct {
        const char *key; /* one of the profile's strings, by its address */
        uint64_t value;
    } * texts;
    uint32_t *site_locations;
    uint8_t *message, *inner; /* stb_ds arrays: the one being built, and a part of it */
};

static void put_varint(uint8_t **message, uint64_t value) {
    uint8_t bytes[VARINT_MAX_SIZE];
    size_t size = varint_write(bytes, value) - bytes;
    memcpy(arraddnptr(*message, size), bytes, size);
}

static void put_number(uint8_t **message, int field, uint64_t value) {
    put_varint(message, field << 3 | WIRE_NUMBER);
    put_varint(message, value);
}

static void write_bytes(const struct exporter *exporter, int field, const void *bytes, size_t size) {
    uint8_t head[2 * VARINT_MAX_SIZE];
    fwrite(head, 1, varint_write(varint_write(head, field << 3 | WIRE_BYTES), size) - head, exporter->out);
    fwrite(bytes, 1, size, exporter->out);
}

static void end_message(struct exporter *exporter, int field) {
    write_bytes(exporter, field, exporter->message, arrlenu(exporter->message));
    arrclear(exporter->message);
}

/* Adds to the table of strings, and returns the index there. */
static uint64_t write_string(struct exporter *exporter, const char *raw) {
    if (raw == NULL) {
        return 0;
    }
    char *text = text_printable(raw);
    write_bytes(exporter, TOP_STRING, text, strlen(text));
    free(text);
    return exporter->strings++;
}

static void write_types(struct exporter *exporter) {
    uint64_t lead = 0;
    for (size_t i = 0; i < exporter->figures.count; i++) {
        const struct profile_event *event = &exporter->profile->events[exporter->figures.columns[i].event];
        uint64_t name = write_string(exporter, event->name);
        lead = exporter->figures.columns[i].event == exporter->figures.lead ? name : lead;
        bool has_unit = event->unit != NULL && event->source != SOURCE_SAMPLED;
        put_number(&exporter->message, TYPE_NAME, name);
        put_number(&exporter->message, TYPE_UNIT, write_string(exporter, has_unit ? event->unit : "count"));
        end_message(exporter, TOP_SAMPLE_TYPE);
    }
    put_number(&exporter->message, TOP_DEFAULT_TYPE, lead);
    fwrite(exporter->message, 1, arrlenu(exporter->message), exporter->out);
    arrclear(exporter->message);
}

static void write_mapping(struct exporter *exporter, uint32_t index) {
    const struct profile_image *image = &exporter->profile->images[index];
    put_number(&exporter->message, MAPPING_ID, index + 1);
    put_number(&exporter->message, MAPPING_FILE,
               write_string(exporter, image->path != NULL ? image->path : image->name));
    put_number(&exporter->message, MAPPING_BUILD_ID, write_string(exporter, image->build_id));
    for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINING; field++) {
        put_number(&exporter->message, field, true);
    }
    end_message(exporter, TOP_MAPPING);
}

/* pprof takes the first mapping for the main program. */
static void write_mappings(struct exporter *exporter) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < arrlenu(exporter->profile->images); i++) {
            if ((exporter->profile->images[i].kind == IMAGE_EXECUTABLE) == (pass == 0)) {
                write_mapping(exporter, i);
            }
        }
    }
}

/* Makes `inner` a field of the message. */
static void end_inner(struct exporter *exporter, int field) {
    size_t size = arrlenu(exporter->inner);
    put_varint(&exporter->message, field << 3 | WIRE_BYTES);
    put_varint(&exporter->message, size);
    memcpy(arraddnptr(exporter->message, size), exporter->inner, size);
    arrclear(exporter->inner);
}

/* Each of these returns the id of something, and writes it if it is new. */
static uint64_t text_id(struct exporter *exporter, const char *text) {
    if (hmgeti(exporter->texts, text) < 0) {
        hmput(exporter->texts, text, write_string(exporter, text));
    }
    return hmget(exporter->texts, text);
}

static uint64_t function_id(struct exporter *exporter, uint32_t function, struct profile_position position) {
    const struct profile *profile = exporter->profile;
    struct function_key key = {profile_name_at(profile, function, position),
                               position.line != 0 ? profile->files[position.file].path : NULL};
    ptrdiff_t known = hmgeti(exporter->functions, key);
    if (known >= 0) {
        return known + 1;
    }
    hmputs(exporter->functions, (__typeof__(*exporter->functions)){key});
    uint8_t *message = NULL;
    put_number(&message, FUNCTION_ID, hmlenu(exporter->functions));
    put_number(&message, FUNCTION_NAME, text_id(exporter, key.name));
    put_number(&message, FUNCTION_FILE, text_id(exporter, key.file));
    write_bytes(exporter, TOP_FUNCTION, message, arrlenu(message));
    arrfree(message);
    return hmlenu(exporter->functions);
}

static uint64_t location_id(struct exporter *exporter, uint32_t function, struct profile_position position) {
    struct location_key key = {function, position};
    ptrdiff_t known = hmgeti(exporter->locations, key);
    if (known >= 0) {
        return known + 1;
    }
    hmputs(exporter->locations, (__typeof__(*exporter->locations)){key});
    put_number(&exporter->message, LOCATION_ID, hmlenu(exporter->locations));
    put_number(&exporter->message, LOCATION_MAPPING, exporter->profile->functions[function].image + 1);
    for (;; position = profile_call_around(exporter->profile, position)->site) {
        put_number(&exporter->inner, LINE_FUNCTION, function_id(exporter, function, position));
        put_number(&exporter->inner, LINE_NUMBER, position.line);
        end_inner(exporter, LOCATION_LINE);
        if (position.inlined == 0) {
            break;
        }
    }
    end_message(exporter, TOP_LOCATION);
    return hmlenu(exporter->locations);
}

static struct profile_position line_part(void *state, uint32_t function, struct profile_position position) {
    (void)state;
    (void)function;
    return position;
}

static void write_sample(void *state, const struct piece *piece) {
    struct exporter *exporter = state;
    const struct profile_site_context *nodes = exporter->profile->site_contexts;
    uint64_t leaf = location_id(exporter, piece->function, piece->position);
    put_varint(&exporter->inner, leaf);
    for (uint32_t node = piece->site_context; node != PROFILE_NONE && nodes[node].parent != PROFILE_NONE;
         node = nodes[node].parent) {
        put_varint(&exporter->inner, exporter->site_locations[nodes[node].site]);
    }
    end_inner(exporter, SAMPLE_LOCATION);
    for (size_t i = 0; i < exporter->figures.count; i++) {
        put_varint(&exporter->inner, piece->cost[exporter->figures.columns[i].event]);
    }
    end_inner(exporter, SAMPLE_VALUE);
    end_message(exporter, TOP_SAMPLE);
}

static bool write_samples(struct exporter *exporter, struct error *error) {
    const struct profile *profile = exporter->profile;
    exporter->site_locations = xcalloc(arrlenu(profile->call_sites), sizeof *exporter->site_locations);
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        const struct profile_call_site *site = &profile->call_sites[i];
        exporter->site_locations[i] =
            site->caller != PROFILE_NONE ? location_id(exporter, site->caller, site->position) : 0;
    }
    return profile_divide(profile, &(struct division){line_part, write_sample, exporter}, error);
}

bool export_pprof(const struct profile *profile, const struct report_options *options, FILE *out, struct error *error) {
    if (isatty(fileno(out))) {
        return fail(error, "the pprof format is binary; redirect it to a file");
    }
    struct exporter exporter = {.profile = profile, .out = out};
    bool ok = figures_choose_events(&exporter.figures, profile, options, error);
    if (ok) {
        write_string(&exporter, "");
        write_types(&exporter);
        write_mappings(&exporter);
        ok = write_samples(&exporter, error);
    }
    hmfree(exporter.functions);
    hmfree(exporter.locations);
    hmfree(exporter.texts);
    free(exporter.site_locations);
    arrfree(exporter.message);
    arrfree(exporter.inner);
    return ok;
}
