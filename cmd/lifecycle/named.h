/* What the commands for named sandboxes share. */
#ifndef ESQ_CMD_LIFECYCLE_NAMED_H
#define ESQ_CMD_LIFECYCLE_NAMED_H

#include "cmd/cli/command.h"
#include "sandbox/lifecycle.h"

/* Of [NAME] OPERAND: the sandbox, by client_locate or client_require; and the operand. */
struct client *find_leading(struct client *(*find)(const char *name, struct err *err),
			    const struct args *args, struct err *err);
const char *last_operand(const struct args *args);

/* Of [NAME] [TAG], each of which may become NULL. A lone word is the tag if NAME has a default. */
bool read_name_and_tag(const struct args *args, const char **name, const char **tag,
		       struct err *err);

bool refuse_no_name(struct err *err);

/* Like client_locate, but an `esq serve` will not do. */
struct client *locate_named(const char *name, struct err *err);

/* Puts a question on the terminal. Anything but y or yes is a no. */
bool user_agrees(const char *question);

/* Asks on the terminal, unless --force was given. A no is ERR_USAGE. */
bool confirm_removal(const struct args *args, const char *name, struct err *err);

/* The name, or with --json {"vm": {"name", "status"}}. */
void print_running(const struct args *args, const char *name);

#endif
