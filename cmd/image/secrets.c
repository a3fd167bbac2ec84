/* The values of `esq image build --secret`, which are spelled as Docker's are. */
#include "cmd/image/secrets.h"

#include "util/files.h"
#include "util/text.h"

#define MAX_SECRET (100 * KIB)

static bool refuse(struct err *err)
{
	return err_set(err, ERR_USAGE, "--secret takes id=NAME,src=FILE or id=NAME,env=VARIABLE");
}

static bool read_fields(const char *text, struct strlist *fields, struct err *err)
{
	AUTO(free) char *copy = xstrdup(text);

	for (char *rest = copy, *field; (field = strsep(&rest, ","));) {
		const char *name = strsep(&field, "=");

		if (!field || !*field ||
		    !(streq(name, "id") || streq(name, "src") || streq(name, "source") ||
		      streq(name, "env") || streq(name, "type")))
			return refuse(err);
		strlist_printf(fields, "%s=%s", streq(name, "source") ? "src" : name, field);
	}
	return strlist_get_env(fields, "id") || refuse(err);
}

/* With only an id, that names the variable. */
static bool read_secret(struct build_secret *secret, const char *text, struct err *err)
{
	AUTO(strlist_release) struct strlist fields = { 0 };

	if (!read_fields(text, &fields, err))
		return false;

	const char *source = strlist_get_env(&fields, "src"),
		   *type = strlist_get_env(&fields, "type");
	const char *variable = strlist_get_env(&fields, "env");

	secret->id = xstrdup(strlist_get_env(&fields, "id"));
	if (source && variable)
		return refuse(err);
	if (source && !(type && streq(type, "env")))
		return read_file(source, MAX_SECRET, &secret->value, err) ||
		       err_wrap(err, "--secret");
	if (!variable)
		variable = source ? source : secret->id;

	const char *value = getenv(variable);

	if (!value)
		return err_set(err, ERR_INVALID, "--secret: the variable %s is not set", variable);
	buf_add_str(&secret->value, value);
	return true;
}

bool secret_list_read(struct secret_list *list, const char *const *texts, struct err *err)
{
	for (; *texts; texts++) {
		list->secrets =
			xreallocarray(list->secrets, list->count + 1, sizeof(*list->secrets));
		list->secrets[list->count] = (struct build_secret){ 0 };
		if (!read_secret(&list->secrets[list->count++], *texts, err))
			return false;
	}
	return true;
}

void secret_list_release(struct secret_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->secrets[i].id);
		buf_release(&list->secrets[i].value);
	}
	free(list->secrets);
}
