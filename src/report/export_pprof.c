/* pprof's format: https://github.com/google/pprof/blob/main/proto/profile.proto
 *
 * With a call graph, a sample is a calling context and a location is a function. Without, both are a source line. */
#include "base/text.h"
#include "base/varint.h"
#include "profile/instructions.h"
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
    MAPPING_HAS_LINES
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

struct exporter {
    const struct profile *profile;
    FILE *out;
    struct figures figures;
    uint64_t strings, locations, functions; /* how many have been written */
    uint8_t *message;                       /* stb_ds array: the one being built */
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
    for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_LINES; field++) {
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

/* Each of these returns the id of what it wrote. */
static uint64_t write_function(struct exporter *exporter, const char *name, const char *file) {
    put_number(&exporter->message, FUNCTION_ID, ++exporter->functions);
    put_number(&exporter->message, FUNCTION_NAME, write_string(exporter, name));
    put_number(&exporter->message, FUNCTION_FILE, write_string(exporter, file));
    end_message(exporter, TOP_FUNCTION);
    return exporter->functions;
}

static uint64_t write_location(struct exporter *exporter, uint32_t image, uint64_t function, uint32_t line) {
    uint8_t *inner = NULL;
    put_number(&inner, LINE_FUNCTION, function);
    put_number(&inner, LINE_NUMBER, line);
    put_number(&exporter->message, LOCATION_ID, ++exporter->locations);
    put_number(&exporter->message, LOCATION_MAPPING, image + 1);
    put_varint(&exporter->message, LOCATION_LINE << 3 | WIRE_BYTES);
    put_varint(&exporter->message, arrlenu(inner));
    memcpy(arraddnptr(exporter->message, arrlenu(inner)), inner, arrlenu(inner));
    end_message(exporter, TOP_LOCATION);
    arrfree(inner);
    return exporter->locations;
}

/* Call after putting the sample's locations, leaf first. */
static void end_sample(struct exporter *exporter, const uint64_t *cost) {
    for (size_t i = 0; i < exporter->figures.count; i++) {
        put_number(&exporter->message, SAMPLE_VALUE, cost[exporter->figures.columns[i].event]);
    }
    end_message(exporter, TOP_SAMPLE);
}

static void write_stacks(struct exporter *exporter) {
    const struct profile *profile = exporter->profile;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        write_location(exporter, profile->functions[i].image,
                       write_function(exporter, profile->functions[i].name, NULL), 0);
    }
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        if (profile_cost_is_zero(profile, profile->contexts[i].cost)) {
            continue;
        }
        for (uint32_t context = i; context != PROFILE_NONE; context = profile->contexts[context].parent) {
            put_number(&exporter->message, SAMPLE_LOCATION, profile->contexts[context].function + 1);
        }
        end_sample(exporter, profile->contexts[i].cost);
    }
}

/* `listing` is by line or by function. */
static void write_flat(struct exporter *exporter, const struct listing *listing) {
    bool by_line = listing->kind == &line_listing;
    const char *last_name = NULL;
    const char *last_file = NULL;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        const struct listing_row *row = &listing->rows[i];
        const char *name = by_line ? row->labels[LINE_FUNCTION_LABEL] : row->name;
        const char *file = by_line && row->numbers[0] != 0 ? row->name : NULL;
        if (name != last_name || file != last_file) {
            write_function(exporter, name, file);
        }
        last_name = name;
        last_file = file;
        uint64_t location = write_location(exporter, row->image, exporter->functions, row->numbers[0]);
        put_number(&exporter->message, SAMPLE_LOCATION, location);
        end_sample(exporter, row->cost);
    }
}

bool export_pprof(const struct profile *profile, const struct report_options *options, FILE *out, struct error *error) {
    if (isatty(fileno(out))) {
        return fail(error, "the pprof format is binary; redirect it to a file");
    }
    struct exporter exporter = {.profile = profile, .out = out};
    struct listing listing = {0};
    const struct listing_kind *flat = profile_has_instructions(profile) ? &line_listing : &function_listing;
    bool ok = figures_choose_events(&exporter.figures, profile, options, error) &&
              (profile->contexts != NULL || listing_build(&listing, flat, profile, error));
    if (ok) {
        write_string(&exporter, "");
        write_types(&exporter);
        write_mappings(&exporter);
        profile->contexts != NULL ? write_stacks(&exporter) : write_flat(&exporter, &listing);
    }
    listing_free(&listing);
    arrfree(exporter.message);
    return ok;
}
