/* One config file, and the keys that it may have. */
#ifndef ESQ_CMD_OPTIONS_CONFIG_FILE_H
#define ESQ_CMD_OPTIONS_CONFIG_FILE_H

#include "cmd/cli/command.h"
#include "util/strlist.h"
#include "util/toml.h"

#define PROJECT_CONFIG ".esq.toml"
#define CONFIG_MAX_BYTES (256 * KIB)

/* A command that takes every option that has a key. */
extern const struct command keyed_options;

struct setting {
	const struct toml *source;
	const struct opt *opt;
	struct strlist values; /* for a switch, true or false */
	bool for_sandboxes; /* sbx's own: commands that do not follow sbx ignore it */
};

/* Zero is a file that does not exist. */
struct config_file {
	char *path;
	struct buf text;
	struct toml *root;
	struct setting *settings;
	size_t count;
	struct strlist warnings;
	bool meets_other_mounts; /* a --mount from elsewhere, which this file could make writable */
	bool meets_variables; /* an --env from elsewhere, which may name an API key */
	bool meets_hiding; /* a --hide from elsewhere, which this file could reach behind */
};

/* Reads the first of the paths that exists, if any does. Release the file after a failure too. */
bool config_file_read(struct config_file *file, const char *const *paths, struct err *err);
bool config_file_read_project(struct config_file *file, struct err *err);
void config_file_release(struct config_file *file);
#define auto_config_file_release config_file_release

/* NULL if the file does not set that option. */
const struct setting *config_file_find(const struct config_file *file, const char *option);

/* The table [esq] or [sbx], or else the root. */
const struct toml *config_file_table(const struct config_file *file);

/* Puts the file, line and key before err's message, and makes it ERR_USAGE. */
bool setting_blame(const struct config_file *file, const struct toml *source, struct err *err);

/* Adds the setting as --NAME or --NAME=VALUE, once for each value. */
void setting_add_words(const struct setting *setting, struct strlist *words);

/* Whether each value is one that the option takes. */
bool setting_check(const struct setting *setting, struct err *err);

/* The option that a key stands for, written with _ or -; NULL if there is none. */
const struct opt *config_option(const char *key);

/* The key of an option, which the caller frees. */
char *config_key(const struct opt *opt);

bool config_takes_list(const struct opt *opt);

#endif
