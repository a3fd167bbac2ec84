#include "util/strlist.h"

#include <string.h>

#include "util/buf.h"

void strlist_add_owned(struct strlist *list, char *text)
{
	if (list->count + 2 > list->capacity) {
		list->capacity = list->capacity * 2 + 8;
		list->items = xreallocarray(list->items, list->capacity, sizeof(*list->items));
	}
	list->items[list->count++] = text;
	list->items[list->count] = NULL;
}

void strlist_add(struct strlist *list, const char *text)
{
	strlist_add_owned(list, xstrdup(text));
}

void strlist_printf(struct strlist *list, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	strlist_add_owned(list, xvasprintf(format, args));
	va_end(args);
}

void strlist_add_all(struct strlist *list, const char *const *texts)
{
	for (; texts && *texts; texts++)
		strlist_add(list, *texts);
}

const char *const *strlist_vector(const struct strlist *list)
{
	static const char *const empty[] = { NULL };

	return list->items ? (const char *const *)list->items : empty;
}

bool strlist_contains(const struct strlist *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], text) == 0)
			return true;
	return false;
}

void strlist_remove(struct strlist *list, size_t index)
{
	free(list->items[index]);
	memmove(&list->items[index], &list->items[index + 1],
		(list->count - index) * sizeof(*list->items));
	list->count--;
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

bool strlist_contains_sorted(const struct strlist *list, const char *text)
{
	return list->count && bsearch(&text, list->items, list->count, sizeof(text), compare_items);
}

void strlist_sort_unique(struct strlist *list)
{
	size_t kept = 1;

	if (!list->count)
		return;
	qsort(list->items, list->count, sizeof(*list->items), compare_items);
	for (size_t i = 1; i < list->count; i++) {
		if (strcmp(list->items[i], list->items[kept - 1]) == 0)
			free(list->items[i]);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
	list->items[kept] = NULL;
}

char *strlist_join(const struct strlist *list, const char *separator)
{
	struct buf joined = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		buf_add_str(&joined, i ? separator : "");
		buf_add_str(&joined, list->items[i]);
	}
	return buf_detach(&joined);
}

static char **find_env(const struct strlist *list, const char *name, size_t len)
{
	for (size_t i = 0; i < list->count; i++)
		if (strncmp(list->items[i], name, len) == 0 && list->items[i][len] == '=')
			return &list->items[i];
	return NULL;
}

void strlist_put_env(struct strlist *list, const char *assignment)
{
	char **item = find_env(list, assignment, strcspn(assignment, "="));
	char *copy = xstrdup(assignment);

	if (!item) {
		strlist_add_owned(list, copy);
		return;
	}
	free(*item);
	*item = copy;
}

const char *strlist_get_env(const struct strlist *list, const char *name)
{
	size_t len = strlen(name);
	char **item = find_env(list, name, len);

	return item ? *item + len + 1 : NULL;
}

void strlist_release(struct strlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strlist){ 0 };
}

void strlist_remove_text(struct strlist *list, const char *text)
{
	for (size_t i = list->count; i--;)
		if (strcmp(list->items[i], text) == 0)
			strlist_remove(list, i);
}
