/* What forked children have had to translate, noted in memory that they share with their parent. The parent translates
 * it too before it forks again, so a shell's thousandth child finds all its code there, and so do saved translations.
 *
 * An entry is only a hint at which of the program's code to read. No entry, whoever wrote it, can make wrong code. */
#pragma once

#include <stdint.h>

enum journal_kind {
    JOURNAL_BLOCK,     /* the address of a block that ran */
    JOURNAL_INDIRECT,  /* the same, after an indirect branch */
    JOURNAL_NOT_TAKEN, /* the address of a block that went on to what follows it */
    JOURNAL_TAKEN,     /* the same, to the target of its branch */
    JOURNAL_SIDE_EXIT, /* the number of an exit */
};

/* Does nothing but in a forked child. */
void journal_note(enum journal_kind kind, uint64_t value);

/* Translates what has been noted since the last call. */
void journal_read(void);

/* Does that too. */
void journal_before_fork(void);
