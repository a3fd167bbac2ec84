/* The names that only a running esq knows. The placeholders in the command table say which fit. */
#include <stdio.h>

#include "cmd/cli/completion.h"
#include "image/catalog.h"
#include "image/checkpoint.h"
#include "image/quicksand/published.h"
#include "sandbox/client.h"
#include "sandbox/named.h"
#include "util/files.h"
#include "util/text.h"

bool completes_names(const char *operands)
{
	return operands && (strstr(operands, "[NAME") || strstr(operands, "IMAGE"));
}

bool option_completes_names(const struct opt *opt)
{
	return streq(opt->value, "IMAGE") || streq(opt->value, "TAG");
}

static void add_sandboxes(struct strlist *names)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	named_list(&dirs, &(struct err){ 0 });
	for (size_t i = 0; i < dirs.count; i++)
		strlist_add(names, path_name(dirs.items[i]));
}

static void add_images(struct strlist *names, const struct args *typed)
{
	const struct store_options options = { .cache_dir = args_value(typed, "cache-dir") };
	AUTO(store_close) struct store store = { 0 };
	AUTO(catalog_release) struct catalog catalog = { 0 };
	struct err ignored;

	published_add_names(names);
	if (!store_open(&store, &options, &ignored) || !catalog_load(&catalog, &store, &ignored))
		return;
	for (size_t i = 0; i < catalog.count; i++)
		strlist_add(names, catalog.items[i].name);
}

static void add_checkpoints(struct strlist *names, const struct args *typed)
{
	struct err ignored;
	const char *first = args_operand(typed, 0);
	AUTO(client_free) struct client *client =
		client_locate(first && named_exists(first) ? first : NULL, &ignored);
	AUTO(cJSON_Delete) cJSON *history = client ? checkpoint_list(client->dir, &ignored) : NULL;
	const cJSON *checkpoint;

	cJSON_ArrayForEach(checkpoint, json_get(history, "checkpoints"))
		strlist_add(names, json_string(json_get(checkpoint, "tag")));
}

/* The placeholder of the next operand, and the one after it if that is a NAME that may be absent.
 */
static char *next_placeholders(const struct args *typed)
{
	const char *at = typed->command->operands ? typed->command->operands : "";

	for (size_t i = 0; i < typed->operand_count; i++) {
		size_t len = strcspn(at, " ");

		if (at[len] || !strstr(at, "..."))
			at += len + (at[len] == ' ');
	}

	const char *second = skip_prefix(at, "[NAME] ");
	const char *last = second ? second : at;

	return xstrndup(at, (size_t)(last - at) + strcspn(last, " "));
}

void print_names(const struct command *root, const char *placeholder, const char *const *words)
{
	AUTO(args_release) struct args typed = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };

	/* It fails if the line is unfinished, but keeps what it has read. */
	args_parse(&typed, root, words, &(struct err){ 0 });

	AUTO(free) char *wanted = streq(placeholder, OPERAND_PLACEHOLDER)
					  ? next_placeholders(&typed)
					  : xstrdup(placeholder);

	if (skip_prefix(wanted, "[NAME"))
		add_sandboxes(&names);
	if (strstr(wanted, "IMAGE"))
		add_images(&names, &typed);
	if (strstr(wanted, "TAG"))
		add_checkpoints(&names, &typed);
	strlist_sort_unique(&names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO(buf_release) struct buf line = { 0 };

		text_add_one_line(&line, names.items[i]);
		puts(buf_str(&line));
	}
}
