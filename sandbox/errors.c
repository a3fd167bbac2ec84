#include "sandbox/errors.h"

#include <string.h>

static const struct {
	enum err_kind kind;
	unsigned status;
} statuses[] = {
	{ ERR_INVALID, 400 },  { ERR_USAGE, 400 }, { ERR_NOT_FOUND, 404 },
	{ ERR_CONFLICT, 409 }, { ERR_BUSY, 429 },  { ERR_TIMEOUT, 504 },
};

unsigned status_for_error(enum err_kind kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		if (statuses[i].kind == kind)
			return statuses[i].status;
	return 500;
}

enum err_kind error_for_status(unsigned status)
{
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		if (statuses[i].status == status)
			return statuses[i].kind;
	return ERR_FAILED;
}

void error_to_json(cJSON *object, const struct err *err)
{
	json_add_string(object, "error", err->message);
	json_add_string(object, "code", err_code_name(err));
	if (err->hint[0])
		json_add_string(object, "hint", err->hint);
	if (err->detail[0])
		json_add_string(object, "detail", err->detail);
}

bool error_from_json(struct err *err, enum err_kind kind, const cJSON *object)
{
	const char *message = json_string(json_get(object, "error"));
	const char *hint = json_string(json_get(object, "hint"));
	const char *detail = json_string(json_get(object, "detail"));
	enum err_kind code = err_code_named(json_string(json_get(object, "code")));

	/* What the owner calls bad usage is not about this process's command line. */
	if (code)
		kind = code == ERR_USAGE ? ERR_INVALID : code;
	err_set(err, kind, "%s", message ? message : "the sandbox failed and gave no reason");
	if (hint)
		err_hint(err, "%s", hint);
	if (detail)
		err_detail(err, detail, strlen(detail));
	return false;
}

static void set_texts(cJSON *object, const char *key, const struct strlist *texts)
{
	if (!texts->count)
		return;
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	json_add_strings(object, key, strlist_vector(texts));
}

void reports_to_json(cJSON *object, const struct reports *reports)
{
	set_texts(object, "notes", &reports->notes);
	set_texts(object, "warnings", &reports->warnings);
}

void report_from_json(const cJSON *object)
{
	AUTO(reports_release) struct reports reports = { 0 };

	json_strings(json_get(object, "notes"), &reports.notes);
	json_strings(json_get(object, "warnings"), &reports.warnings);
	reports_pass_on(&reports);
}
