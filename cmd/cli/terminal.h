/* The user's terminal, while a guest's program drives it. */
#ifndef ESQ_CMD_CLI_TERMINAL_H
#define ESQ_CMD_CLI_TERMINAL_H

#include <stdbool.h>

/* 24 by 80 if there is no terminal. */
void terminal_size(unsigned *rows, unsigned *columns);

/* Both do nothing unless stdin is a terminal. */
void terminal_make_raw(void);
void terminal_restore(void);

/* Whether stdin is a terminal that belongs to another job just now. */
bool terminal_in_background(void);

#endif
