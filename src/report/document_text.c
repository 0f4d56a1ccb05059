/* Documents as aligned text. On a terminal, tables are coloured and fitted to its width. */
#include "base/memory.h"
#include "base/text.h"
#include "report/document.h"
#include "report/short_names.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { GAP = 2, READABLE_WIDTH = 24, LEAST_WIDTH = 6 };

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"
#define ELLIPSIS "…"

struct screen {
    FILE *out;
    size_t width;
    bool has_colour;
    size_t spaces; /* held back, so that no line ends in them */
};

struct layout {
    const struct table *table;
    size_t columns;
    char **texts;   /* the titles, then the cells */
    size_t *widths; /* 0 for a column that is left out */
};

static void put(struct screen *screen, const char *colour, const char *text) {
    if (*text == '\0') {
        return;
    }
    bool coloured = screen->has_colour && *colour != '\0';
    fprintf(screen->out, "%*s%s%s%s", (int)screen->spaces, "", coloured ? colour : "", text, coloured ? PLAIN : "");
    screen->spaces = 0;
}

static void end_line(struct screen *screen) {
    screen->spaces = 0;
    fputc('\n', screen->out);
}

static bool has_flags(const struct layout *layout, size_t column, unsigned flags) {
    return (layout->table->columns[column].flags & flags) == flags;
}

/* The width of a line if no name were wider than `name_width`. */
static size_t line_width(const struct layout *layout, size_t name_width) {
    size_t total = 0;
    for (size_t i = 0; i < layout->columns; i++) {
        size_t width = layout->widths[i];
        total += width == 0 ? 0 : GAP + (has_flags(layout, i, COLUMN_NAME) && width > name_width ? name_width : width);
    }
    return total;
}

/* Returns how wide a name may be. */
static size_t fit(struct layout *layout, size_t room) {
    if (line_width(layout, SIZE_MAX) <= room) {
        return SIZE_MAX;
    }
    for (size_t i = layout->columns; i-- > 0 && line_width(layout, READABLE_WIDTH) > room;) {
        if (has_flags(layout, i, COLUMN_OPTIONAL)) {
            layout->widths[i] = 0;
        }
    }
    size_t name_width = room;
    while (name_width > LEAST_WIDTH && line_width(layout, name_width) > room) {
        name_width--;
    }
    for (size_t i = 0; i < layout->columns; i++) {
        if (has_flags(layout, i, COLUMN_NAME) && layout->widths[i] > name_width) {
            layout->widths[i] = name_width;
        }
    }
    return name_width;
}

static char *shorten(const char *text, size_t width, bool at_start) {
    const char *cut = text;
    if (at_start) {
        for (size_t left = text_width(text); left >= width;) {
            left -= text_point_width(text_next(&cut));
        }
        return xformat(ELLIPSIS "%s", cut);
    }
    const char *next = text;
    for (size_t used = 0; (used += text_point_width(text_next(&next))) < width;) {
        cut = next;
    }
    return xformat("%.*s" ELLIPSIS, (int)(cut - text), text);
}

static const char *colour_of(const struct layout *layout, size_t index) {
    if (index < layout->columns) {
        return BOLD;
    }
    int change = cell_direction(&layout->table->cells[index - layout->columns]);
    return change > 0 ? RED : change < 0 ? GREEN : has_flags(layout, index % layout->columns, COLUMN_DIM) ? DIM : "";
}

static void write_cell(struct screen *screen, struct layout *layout, size_t index) {
    size_t column = index % layout->columns;
    size_t width = layout->widths[column];
    char **text = &layout->texts[index];
    if (text_width(*text) > width) {
        char *shorter = shorten(*text, width, has_flags(layout, column, COLUMN_PATH));
        free(*text);
        *text = shorter;
    }
    size_t padding = width - text_width(*text);
    bool on_left = has_flags(layout, column, COLUMN_TEXT);
    screen->spaces += GAP + (on_left ? 0 : padding);
    put(screen, colour_of(layout, index), *text);
    screen->spaces += on_left ? padding : 0;
}

static size_t cell_count(const struct layout *layout) {
    return (table_rows(layout->table) + 1) * layout->columns;
}

/* Replaces the texts, and makes each column as wide as its widest. */
static void lay_out(struct layout *layout, size_t name_width) {
    char **cells = table_texts(layout->table, name_width);
    for (size_t i = 0; i < cell_count(layout); i++) {
        bool is_title = i < layout->columns;
        free(layout->texts[i]);
        layout->texts[i] = is_title ? text_printable(layout->table->columns[i].title) : cells[i - layout->columns];
        size_t width = text_width(layout->texts[i]);
        size_t *widest = &layout->widths[i % layout->columns];
        *widest = is_title || width > *widest ? width : *widest;
    }
    free(cells);
}

static void write_table(struct screen *screen, const struct table *table) {
    struct layout layout = {.table = table, .columns = arrlenu(table->columns)};
    size_t count = cell_count(&layout);
    layout.texts = xcalloc(count, sizeof *layout.texts);
    layout.widths = xcalloc(layout.columns, sizeof *layout.widths);
    size_t first = layout.columns;
    for (size_t i = 0; i < layout.columns; i++) {
        first = table->columns[i].title[0] != '\0' ? 0 : first;
    }
    lay_out(&layout, USUAL_NAME_WIDTH);
    size_t name_width = fit(&layout, screen->width);
    if (name_width < USUAL_NAME_WIDTH) {
        lay_out(&layout, name_width);
        fit(&layout, screen->width);
    }
    for (size_t i = 0; i < count; i++) {
        if (i >= first && layout.widths[i % layout.columns] > 0) {
            write_cell(screen, &layout, i);
        }
        if (i >= first && (i + 1) % layout.columns == 0) {
            end_line(screen);
        }
        free(layout.texts[i]);
    }
    if (table->omitted > 0) {
        char buffer[COUNT_TEXT_SIZE];
        char *text = xformat("  " ELLIPSIS " and %s more", text_count(table->omitted, buffer));
        put(screen, DIM, text);
        end_line(screen);
        free(text);
    }
    free(layout.texts);
    free(layout.widths);
}

static void write_line(struct screen *screen, const struct block *block) {
    static const char *const colours[] = {
        [BLOCK_HEADING] = BOLD, [BLOCK_LINE] = "", [BLOCK_NOTE] = DIM, [BLOCK_WARNING] = YELLOW};
    char *text = text_printable(block->text);
    put(screen, colours[block->kind], block->kind == BLOCK_WARNING ? "warning: " : "");
    put(screen, colours[block->kind], text);
    end_line(screen);
    free(text);
}

static struct screen screen_of(FILE *out) {
    struct screen screen = {.out = out, .width = SIZE_MAX};
    if (isatty(fileno(out))) {
        const char *no_colour = getenv("NO_COLOR");
        const char *terminal = getenv("TERM");
        struct winsize size;
        screen.has_colour =
            (no_colour == NULL || *no_colour == '\0') && (terminal == NULL || strcmp(terminal, "dumb") != 0);
        screen.width = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    }
    return screen;
}

void document_write_text(const struct document *document, FILE *out) {
    struct screen screen = screen_of(out);
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        const struct block *block = &document->blocks[i];
        if (i > 0 && (block->kind == BLOCK_TABLE || block->kind == BLOCK_HEADING || block[-1].kind == BLOCK_TABLE)) {
            end_line(&screen);
        }
        block->kind == BLOCK_TABLE ? write_table(&screen, block->table) : write_line(&screen, block);
    }
}
