/* Completion scripts, made from the command table. Each is printed to stdout. */
#ifndef ESQ_CMD_CLI_COMPLETION_H
#define ESQ_CMD_CLI_COMPLETION_H

#include "cmd/cli/command.h"

struct completion_node {
	const struct command *command;
	char *path; /* such as "esq image ls" */
	char *alias_path; /* the same with the command's alias, or NULL */
	struct given_opt *options;
	size_t option_count;
	char *words; /* to offer for an operand, with spaces between; NULL if none */
};

/* Whether an operand, or an option's value, may be a sandbox, an image or a checkpoint. */
bool completes_names(const char *operands);
bool option_completes_names(const struct opt *opt);

/* The scripts then run this, followed by the value's placeholder, `--` and the words typed. */
#define ASK_FOR_NAMES "command esq completion --names"
#define OPERAND_PLACEHOLDER "operand"

/* Answers them, a name on each line. */
void print_names(const struct command *root, const char *placeholder, const char *const *words);

/* nodes holds every command, parents first, and ends with { 0 }. */
void print_bash_completion(const struct completion_node *nodes);
void print_zsh_completion(const struct completion_node *nodes);
void print_fish_completion(const struct completion_node *nodes);

#endif
