/* No option is accepted and ignored: one that cannot take effect is refused, or draws a warning. */
#ifndef ESQ_CMD_OPTIONS_RULES_H
#define ESQ_CMD_OPTIONS_RULES_H

#include "cmd/cli/command.h"

/* Refuses the options that the rest of the command line would leave without effect. ERR_USAGE. */
bool check_option_rules(const struct args *args, struct err *err);

/* Refuses, or warns of, a typed option that needs another which is not among all. ERR_USAGE. */
bool check_option_needs(const struct args *typed, const struct args *all, struct err *err);

/* For options that scripts may rely on being accepted. names has spaces between its words. */
void warn_of_options(const struct args *args, const char *names, const char *why);

/* The same for every option but those and the common ones. */
void warn_of_other_options(const struct args *args, const char *names, const char *why);

/* A copy whose list `given`, which the caller frees, lacks the options that it warns of. */
struct args without_other_options(const struct args *args, const char *names);

#endif
