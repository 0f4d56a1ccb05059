#include "cli/page_output.h"

#include "report/page/html.h"
#include "report/page/page.h"

static bool open_page(struct outputs *outputs, struct output *output, struct page *page, struct error *error) {
    bool opened = outputs_open(outputs, output, outputs->html_path, &html_output, error);
    *page = (struct page){.out = output->stream, .options = outputs->report, .sources = &outputs->sources};
    return opened;
}

bool page_output_profile(struct outputs *outputs, const struct profile *profile, struct error *error) {
    struct output output;
    struct page page;
    return outputs->html_path == NULL || (open_page(outputs, &output, &page, error) &&
                                          output_finish(&output, page_write_profile(&page, profile, error), error));
}

bool page_output_comparisons(struct outputs *outputs, const struct comparison *comparisons, struct error *error) {
    struct output output;
    struct page page;
    return outputs->html_path == NULL ||
           (open_page(outputs, &output, &page, error) &&
            output_finish(&output, page_write_comparisons(&page, comparisons, error), error));
}

bool page_output_document(const struct outputs *outputs, const struct document *document, struct error *error) {
    struct output output;
    if (outputs->html_path == NULL || !outputs_open(outputs, &output, outputs->html_path, &html_output, error)) {
        return outputs->html_path == NULL;
    }
    page_write_document(&(struct page){.out = output.stream}, document);
    return output_commit(&output, error);
}
