/* The command table, which feeds dispatch, help and completions, and parsed arguments. */
#ifndef ESQ_CMD_CLI_COMMAND_H
#define ESQ_CMD_CLI_COMMAND_H

#include "util/err.h"

/* What a shell offers for an option's value or an operand. */
enum completion {
	COMPLETE_NOTHING,
	COMPLETE_FILE,
	COMPLETE_DIRECTORY,
	COMPLETE_COMMAND, /* for operands only */
};

struct opt {
	const char *name; /* without the dashes */
	char letter; /* 0 for none */
	const char *value; /* its placeholder in help, such as "DIR"; NULL for a switch */
	const char *help;
	enum completion complete;
	const char *choices; /* words to offer, with spaces between; the command checks the value */
};

/* clang-format off */
#define JSON_OPTION { "json", 0, NULL, "Print the result as JSON" }
#define ALLOW_USER_OPTION \
	{ "allow-user", 0, "USER", "Let this user of the host use the port too, or anyone for '*'" }
/* clang-format on */

/* Options that several commands share. Help lists them under the title. */
struct opt_group {
	const char *title;
	const struct opt *options; /* ends with { 0 } */
	bool makes_vm; /* only a new VM can honour them */
};

struct given_opt {
	const struct opt *opt;
	const struct opt_group *group; /* NULL for one of the command's own */
	const char *value; /* NULL for a switch */
};

/* As one word, --NAME or --NAME=VALUE, which the caller frees. */
char *given_opt_word(const struct given_opt *given);

/* Everything here points into argv or lives until the program ends. */
struct args {
	const struct command *root; /* of the table that it was parsed by */
	const struct command *command;
	char *path; /* the words that name it, such as "esq image ls" */
	struct given_opt *given; /* in the order typed, repeats included */
	size_t given_count;
	const char **value_lists; /* for args_values: each name, its values, NULL; then NULL */
	const char **operands; /* ends with NULL */
	size_t operand_count;
	const char *const *rest; /* with takes_rest, the words after `--`; NULL if there was none */
};

enum {
	EXIT_USAGE = 2,
	EXIT_TIMEOUT = 124,
	EXIT_ESQ_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

#define ANY_NUMBER SIZE_MAX

struct command {
	const char *name;
	const char *alias; /* another name, or NULL */
	const char *operands; /* as shown in help, such as "[NAME] TAG" */
	size_t min_operands, max_operands;
	enum completion complete;
	const char *choices; /* words to offer for an operand */
	bool takes_rest;
	bool passes_status; /* exits with a guest's status, so any failure of its own is 125 */
	const char *summary;
	const char *description; /* paragraphs for `esq help COMMAND`, or NULL */
	const struct opt *options; /* ends with { 0 }; may be NULL */
	const struct opt_group *const *groups; /* ends with NULL; may be NULL */
	const struct command *const *subcommands; /* ends with NULL; such a one has no operands */

	/* Of the root only: judges a whole command line once it is parsed. May be NULL. */
	bool (*check)(const struct args *args, struct err *err);

	/* Returns the exit status, or -1 with err filled. */
	int (*run)(const struct args *args, struct err *err);
};

/* The root of the table. Every command also takes --help and --debug. */
extern const struct command esq_command;

extern const struct opt_group common_option_group;

/* NULL if the parent has none of that name or alias. */
const struct command *command_child(const struct command *parent, const char *name);

/* All the options that a command takes: its own, its groups', the common ones. The caller frees. */
struct given_opt *command_options(const struct command *command, size_t *count);

/*
 * Parses the NULL-ended words after the program's name. Options may stand before, between and after
 * operands. Even on failure, args names the last command recognised and must be released.
 */
bool args_parse(struct args *args, const struct command *root, const char *const *words,
		struct err *err);
void args_release(struct args *args);
#define auto_args_release args_release

/* As if the command's option had been typed with each value before all else. It borrows them. */
void args_put_first(struct args *args, const char *name, const char *const *values);

bool args_flag(const struct args *args, const char *name);

/* The last value given for the option, or NULL. */
const char *args_value(const struct args *args, const char *name);

/* Every value given for the option, in order, and a final NULL. Never NULL itself. */
const char *const *args_values(const struct args *args, const char *name);

/* Leaves *out alone if the option was not given. A bad value is ERR_INVALID. */
bool args_uint(const struct args *args, const char *name, uint64_t min, uint64_t max, uint64_t *out,
	       struct err *err);

/* The same for a time, as parse_seconds reads it. */
bool args_seconds(const struct args *args, const char *name, int64_t *ms, struct err *err);

/* NULL if there are not that many. */
const char *args_operand(const struct args *args, size_t index);

/* For a run function whose work returns a bool. */
static inline int status_of(bool succeeded)
{
	return succeeded ? 0 : -1;
}

#endif
