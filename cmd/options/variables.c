#include "cmd/options/variables.h"

#include "util/text.h"

static bool add_variable(struct strlist *env, const char *text, struct err *err)
{
	size_t name_len = strcspn(text, "=");

	if (!is_variable_name(text, name_len)) {
		err_set(err, ERR_INVALID, "'%.*s' is not a variable's name", (int)name_len, text);
		return err_hint(err, "write -e NAME=VALUE, or -e NAME to pass on its value here");
	}
	if (text[name_len])
		strlist_add(env, text);
	else if (getenv(text))
		strlist_printf(env, "%s=%s", text, getenv(text));
	return true;
}

bool add_variables(struct strlist *env, const char *const *texts, struct err *err)
{
	for (; *texts; texts++)
		if (!add_variable(env, *texts, err))
			return false;
	return true;
}

void add_terminal_type(struct strlist *env)
{
	strlist_printf(env, "TERM=%s", getenv("TERM") ? getenv("TERM") : "xterm");
}
