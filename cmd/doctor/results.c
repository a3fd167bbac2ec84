/* The list of what the checks have found. */
#include "cmd/doctor/doctor.h"

#include <ctype.h>

#include "util/text.h"

/* A report that is to be passed on does not show the user's name. The caller frees it. */
static char *without_home(const char *text)
{
	const char *home = getenv("HOME");
	size_t len = home ? strlen(home) : 0;
	struct buf out = { 0 };

	while (len && home[len - 1] == '/')
		len--;
	for (const char *at = text; *at;) {
		bool starts = at == text || !isalnum((unsigned char)at[-1]);
		bool is_home = len && starts && strncmp(at, home, len) == 0 &&
			       !isalnum((unsigned char)at[len]);

		buf_add_byte(&out, is_home ? '~' : (unsigned char)*at);
		at += is_home ? len : 1;
	}
	return buf_detach(&out);
}

void doctor_add_text(const struct doctor *doctor, cJSON *object, const char *key, const char *text)
{
	AUTO(free) char *shown = text && doctor->self_test ? without_home(text) : NULL;

	json_add_string(object, key, shown ? shown : text);
}

static cJSON *add_check(struct doctor *doctor, const char *name, const char *status,
			const char *detail, const char *hint)
{
	cJSON *check = json_add_object(doctor->checks, NULL);

	json_add_string(check, "name", name);
	json_add_string(check, "status", status);
	doctor_add_text(doctor, check, "detail", detail);
	doctor_add_text(doctor, check, "hint", hint && *hint ? hint : NULL);
	return check;
}

void doctor_note(struct doctor *doctor, const char *name, const char *status, const char *detail,
		 const char *hint)
{
	add_check(doctor, name, status, detail, hint);
}

void doctor_fail(struct doctor *doctor, const char *name, const struct err *err)
{
	cJSON *check = add_check(doctor, name, "failed", err->message, err->hint);

	doctor->failed = true;
	if (doctor->self_test && *err->detail)
		doctor_add_text(doctor, check, "output", err->detail);
}
