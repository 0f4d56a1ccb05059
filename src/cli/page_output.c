#include "cli/page_output.h"

#include "base/output.h"
#include "report/page/page.h"

static bool finish(struct output *output, bool is_whole, struct error *error) {
    if (!is_whole) {
        output_abandon(output);
    }
    return is_whole && output_commit(output, error);
}

bool page_output_profile(struct outputs *outputs, const struct profile *profile, struct error *error) {
    struct output output;
    if (outputs->html_path == NULL || !output_open(&output, outputs->html_path, error)) {
        return outputs->html_path == NULL;
    }
    struct page page = {.out = output.stream, .options = outputs->report, .sources = &outputs->sources};
    return finish(&output, page_write_profile(&page, profile, error), error);
}

bool page_output_comparisons(struct outputs *outputs, const struct comparison *comparisons, struct error *error) {
    struct output output;
    if (outputs->html_path == NULL || !output_open(&output, outputs->html_path, error)) {
        return outputs->html_path == NULL;
    }
    struct page page = {.out = output.stream, .options = outputs->report, .sources = &outputs->sources};
    return finish(&output, page_write_comparisons(&page, comparisons, error), error);
}

bool page_output_document(const struct outputs *outputs, const struct document *document, struct error *error) {
    struct output output;
    if (outputs->html_path == NULL || !output_open(&output, outputs->html_path, error)) {
        return outputs->html_path == NULL;
    }
    page_write_document(&(struct page){.out = output.stream}, document);
    return output_commit(&output, error);
}
