/* Reading the files of --env-file, which a guest may have written. */
#ifndef ESQ_CMD_OPTIONS_ENV_FILE_H
#define ESQ_CMD_OPTIONS_ENV_FILE_H

#include "cmd/cli/command.h"
#include "util/buf.h"
#include "util/strlist.h"

/* Turns the lines of each --env-file into --env options, which borrow from the empty list. */
bool expand_env_files(struct args *args, struct strlist *lines, struct err *err);

/* Adds the lines of one file, and spoils text. If a guest can write it, each needs a value. */
bool parse_env_file(struct strlist *lines, struct buf *text, const char *path, bool is_exposed,
		    struct err *err);

#endif
