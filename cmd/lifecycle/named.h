/* What the commands for named sandboxes share. */
#ifndef ESQ_CMD_LIFECYCLE_NAMED_H
#define ESQ_CMD_LIFECYCLE_NAMED_H

#include "cmd/cli/command.h"
#include "sandbox/owner.h"
#include "serve/client/client.h"

/* Of [NAME] OPERAND: the sandbox, by client_locate or client_require; and the operand. */
struct client *find_leading(struct client *(*find)(const char *name, struct err *err),
			    const struct args *args, struct err *err);
const char *last_operand(const struct args *args);

bool refuse_no_name(struct err *err);

/* Like client_locate, but an `esq serve` will not do. */
struct client *locate_named(const char *name, struct err *err);

/* Sets *owner to the lock of a stopped sandbox, or to NULL for a running one. */
bool claim_if_stopped(const struct client *client, struct owner **owner, struct err *err);

/* Starts a claimed sandbox, from a checkpoint unless that is NULL. */
bool start_claimed(const struct owner *owner, const char *checkpoint, struct err *err);

/* Starts it if need be, and returns once it takes commands. */
bool ensure_running(const struct client *client, struct err *err);

/* Stops it if need be, at once if force is set, and takes its lock. */
struct owner *stop_and_claim(const struct client *client, bool force, struct err *err);

/* Puts a question on the terminal. Anything but y or yes is a no. */
bool user_agrees(const char *question);

/* Asks on the terminal, unless --force was given. A no is ERR_USAGE. */
bool confirm_removal(const struct args *args, const char *name, struct err *err);

/* The name, or with --json {"vm": {"name", "status"}}. */
void print_running(const struct args *args, const char *name);

#endif
