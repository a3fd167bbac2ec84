/* Completion scripts, made from the command table. Each is printed to stdout. */
#ifndef ESQ_CMD_COMPLETION_H
#define ESQ_CMD_COMPLETION_H

#include "cmd/command.h"

struct completion_node {
	const struct command *command;
	char *path; /* such as "esq image ls" */
	char *alias_path; /* the same with the command's alias, or NULL */
	struct given_opt *options;
	size_t option_count;
	char *words; /* to offer for an operand, with spaces between; NULL if none */
};

/* nodes holds every command, parents first, and ends with { 0 }. */
void print_bash_completion(const struct completion_node *nodes);
void print_zsh_completion(const struct completion_node *nodes);
void print_fish_completion(const struct completion_node *nodes);

#endif
