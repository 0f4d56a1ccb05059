/* Documents as GitHub-flavoured Markdown. */
#include "base/memory.h"
#include "base/text.h"
#include "report/document.h"
#include "report/short_names.h"

#include <ctype.h>
#include <string.h>

static void write_prose(const char *text, FILE *out) {
    for (const char *next = text; *next != '\0'; next++) {
        bool is_inside_word = *next == '_' && next > text && isalnum((uint8_t)next[-1]) && isalnum((uint8_t)next[1]);
        if (!is_inside_word && strchr("\\`*_[]<>|&#~$@", *next) != NULL) {
            fputc('\\', out);
        }
        fputc(*next, out);
    }
}

/* Inside a code span nothing is markup, but in a table a bar still ends the cell. */
static void write_code(const char *text, FILE *out) {
    size_t longest = 0;
    for (const char *next = text; *next != '\0'; next++) {
        size_t run = strspn(next, "`");
        longest = run > longest ? run : longest;
    }
    char *fence = memset(xcalloc(longest + 2, 1), '`', longest + 1);
    const char *padding = longest > 0 ? " " : "";
    fprintf(out, "%s%s", fence, padding);
    for (; *text != '\0'; text++) {
        *text == '|' ? fputs("\\|", out) : fputc(*text, out);
    }
    fprintf(out, "%s%s", padding, fence);
    free(fence);
}

static void write_cell(char *text, bool is_code, FILE *out) {
    fputs("| ", out);
    is_code &&*text != '\0' ? write_code(text, out) : write_prose(text, out);
    fputc(' ', out);
    free(text);
}

static void write_table(const struct table *table, FILE *out) {
    size_t columns = arrlenu(table->columns);
    for (size_t i = 0; i < columns; i++) {
        write_cell(text_printable(table->columns[i].title), false, out);
    }
    fputs("|\n", out);
    for (size_t i = 0; i < columns; i++) {
        fputs(table->columns[i].flags & COLUMN_TEXT ? "|:--" : "|--:", out);
    }
    fputs("|\n", out);
    char **texts = table_texts(table, USUAL_NAME_WIDTH);
    for (size_t row = 0; row < table_rows(table); row++) {
        for (size_t i = 0; i < columns; i++) {
            bool is_code = (table->columns[i].flags & COLUMN_NAME) == COLUMN_NAME;
            write_cell(texts[row * columns + i], is_code, out);
        }
        fputs("|\n", out);
    }
    free(texts);
    if (table->omitted > 0) {
        char buffer[COUNT_TEXT_SIZE];
        fprintf(out, "\n… and %s more\n", text_count(table->omitted, buffer));
    }
}

void document_write_markdown(const struct document *document, FILE *out) {
    static const char *const prefixes[] = {
        [BLOCK_HEADING] = "### ", [BLOCK_LINE] = "", [BLOCK_NOTE] = "", [BLOCK_WARNING] = "> **Warning:** "};
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        const struct block *block = &document->blocks[i];
        fputs(i > 0 ? "\n" : "", out);
        if (block->kind == BLOCK_TABLE) {
            write_table(block->table, out);
            continue;
        }
        char *text = text_printable(block->text);
        fputs(prefixes[block->kind], out);
        write_prose(text, out);
        fputc('\n', out);
        free(text);
    }
}
