/* Picking sandboxes by their names or labels, and acting on each. */
#ifndef ESQ_CMD_LIFECYCLE_SEVERAL_H
#define ESQ_CMD_LIFECYCLE_SEVERAL_H

#include "cmd/cli/command.h"

/* clang-format off */
#define LABEL_FILTER_OPTION \
	{ "label", 0, "KEY[=VALUE]", "Take those that have this label; repeatable" }
/* clang-format on */

/* Whether the sandbox in dir has every --label. */
bool has_labels(const char *dir, const struct args *args);

/*
 * Calls work for each operand, or for each named sandbox that has the labels, or else once with
 * NULL. Goes on after a failure. Prints every failure but the last.
 */
bool for_each_sandbox(const struct args *args,
		      bool (*work)(const struct args *args, const char *name, struct err *err),
		      struct err *err);

#endif
