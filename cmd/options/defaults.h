/* With nothing to attach, `esq create` keeps the options for attaching as the sandbox's defaults.
 */
#ifndef ESQ_CMD_OPTIONS_DEFAULTS_H
#define ESQ_CMD_OPTIONS_DEFAULTS_H

#include "cmd/lifecycle/create.h"

#define ROOT_WORD "--run-user=root"

/* Adds them to the new definition. A variable that is passed on is kept by its name alone. */
void defaults_keep(struct creation *creation);

/* Whether a word of a definition is one of them. */
bool is_default(const char *word);

/* Where the sandbox's proxy will hold an API key, the words get its placeholder instead. */
void defaults_shield_keys(struct strlist *words, const struct definition *sandbox);

/* Parses the defaults, but for the variables, and then what args says. out borrows from words. */
bool defaults_lay_under(struct args *out, struct strlist *words, const struct definition *sandbox,
			const struct args *args, struct err *err);

/* Adds those of the sandbox's variables that words do not give again. */
void defaults_add_other_variables(struct strlist *words, const struct definition *sandbox);

#endif
