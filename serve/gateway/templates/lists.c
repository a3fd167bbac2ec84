#include "serve/gateway/templates/lists.h"

#include <inttypes.h>

#include "serve/gateway/call.h"
#include "serve/gateway/templates/builtin.h"
#include "util/text.h"

#define PAGE_MAX 100
#define TIME_DIGITS 16

bool read_tags(const cJSON *body, struct strlist *tags, struct err *err)
{
	AUTO(strlist_release) struct strlist given = { 0 };
	const cJSON *array = json_get(body, "tags");
	struct template_name parsed;

	if (array && !json_strings(array, &given))
		return err_set(err, ERR_INVALID, "\"tags\" must be an array of strings");
	for (size_t i = 0; i < given.count; i++) {
		if (!template_tag_parse(given.items[i], &parsed, err))
			return false;
		strlist_add(tags, parsed.tag);
	}
	strlist_sort_unique(tags);
	return true;
}

bool read_new_name(const char *text, struct template_name *name, struct err *err)
{
	if (!template_name_parse(text, name, err))
		return false;
	if (!builtin_exists(name->name))
		return true;
	err_set(err, ERR_INVALID, "'%s' is one of esq's own templates", name->name);
	return err_hint(err, "choose another name");
}

bool open_callers(struct request *request, const char *text, struct stored *stored,
		  struct template_name *name, struct err *err)
{
	AUTO(free) char *folder = stored_folder(call_of(request)->key);

	if (!template_name_parse(text, name, err))
		return err_set(err, ERR_NOT_FOUND, "the template '%.140s' does not exist", text);
	return stored_open(stored, folder, name->name, err);
}

void add_row(struct strlist *rows, int64_t created_at, const char *format, ...)
{
	va_list args;

	va_start(args, format);

	AUTO(free) char *text = xvasprintf(format, args);

	va_end(args);
	strlist_printf(rows, "%0*" PRId64 "%s", TIME_DIGITS, created_at, text);
}

/* The token is the page's last row, so no item is missed or seen twice when others come or go. */
bool reply_rows(struct request *request, struct strlist *rows,
		cJSON *(*describe)(const char *text, const void *context), const void *context,
		struct err *err)
{
	const char *token = strlist_get_env(&request->query, "nextToken");
	const char *limit_text = strlist_get_env(&request->query, "limit");
	uint64_t limit = PAGE_MAX;

	if (limit_text && !parse_uint(limit_text, 1, PAGE_MAX, &limit))
		return err_set(err, ERR_INVALID, "the limit must be from 1 to %d", PAGE_MAX);
	if (token && *token && strspn(token, "0123456789") < TIME_DIGITS)
		return err_set(err, ERR_INVALID, "nextToken is not one that a page has given");
	strlist_sort_unique(rows);

	cJSON *page = cJSON_CreateArray();
	size_t left = rows->count;

	while (left && token && *token && strcmp(rows->items[left - 1], token) >= 0)
		left--;
	for (; left && limit; limit--) {
		cJSON *item = describe(rows->items[--left] + TIME_DIGITS, context);

		if (item)
			json_add(page, NULL, item);
	}
	if (left)
		reply_header(request, "X-Next-Token", rows->items[left]);
	return reply_status(request, 200, page);
}
