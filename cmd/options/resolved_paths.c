#include "cmd/options/resolved_paths.h"

#include <string.h>
#include <sys/stat.h>

#include "cmd/lifecycle/named.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/spec.h"

static const char *value_of(const char *word)
{
	const char *equals = strchr(word, '=');

	return equals ? equals + 1 : "";
}

static bool is_mount(const char *word)
{
	return skip_prefix(word, "--mount") && *value_of(word);
}

static bool is_read_into_guest(const char *word)
{
	return skip_prefix(word, "--run=") || skip_prefix(word, "--mirror-key=") ||
	       skip_prefix(word, "--image=");
}

/* Where a path leads, if that is through a link. */
static char *linked_place(const char *path)
{
	AUTO(free) char *absolute = path_absolute(path, &(struct err){ 0 });
	AUTO(free) char *real = absolute ? realpath(absolute, NULL) : NULL;
	AUTO(free) char *tidy = real ? path_collapse(absolute) : NULL;

	return real && !streq(real, tidy) ? take_ptr(&real) : NULL;
}

static char *resolve_mount(const char *word)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };

	return mount_words_parse(&words, value_of(word), &(struct err){ 0 })
		       ? linked_place(words.path)
		       : NULL;
}

/* An image's content is left out: it is large, and gets no network or secret by running. */
static char *resolve_file(const char *word)
{
	AUTO(free) char *place = linked_place(value_of(word));
	AUTO(buf_release) struct buf all = { 0 };
	struct stat st;

	buf_printf(&all, "%s\n", place ? place : "");
	if (!skip_prefix(word, "--image=") && stat(value_of(word), &st) == 0 && S_ISREG(st.st_mode))
		read_file(value_of(word), MIB, &all, &(struct err){ 0 });
	return xstrdup(short_digest(all.data, all.len).text);
}

static void set_resolved(struct definition *definition, const char *word, const char *resolved)
{
	if (!definition->resolved_paths)
		definition->resolved_paths = cJSON_CreateObject();
	cJSON_DeleteItemFromObjectCaseSensitive(definition->resolved_paths, word);
	if (resolved && utf8_valid(resolved, strlen(resolved)))
		json_add_string(definition->resolved_paths, word, resolved);
}

void resolved_paths_record(struct definition *definition)
{
	for (size_t i = 0; i < definition->options.count; i++) {
		const char *word = definition->options.items[i];
		AUTO(free) char *resolved = is_mount(word)             ? resolve_mount(word)
					    : is_read_into_guest(word) ? resolve_file(word)
								       : NULL;

		set_resolved(definition, word, resolved);
	}
}

void resolved_paths_apply(const struct definition *definition, const struct args *args,
			  struct mount_options *mounts)
{
	for (size_t i = 0, next = 0; i < args->given_count && next < mounts->count; i++) {
		AUTO(free) char *word = given_opt_word(&args->given[i]);

		if (args->given[i].value == mounts->requests[next].text)
			mounts->requests[next++].resolved =
				json_string(json_get(definition->resolved_paths, word));
	}
}

static bool approve_change(const char *word, struct err *err)
{
	AUTO(free) char *place = linked_place(value_of(word));
	AUTO(buf_release) struct buf what = { 0 };

	text_add_one_line(&what, word);
	buf_add_str(&what, " has changed since the sandbox was made");
	if (place) {
		buf_add_str(&what, ", and leads to ");
		text_add_one_line(&what, place);
	}
	AUTO(free) char *question = xasprintf("%s. Use it?", what.data);

	if (isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && user_agrees(question))
		return true;
	err_set(err, ERR_USAGE, "%s", what.data);
	return err_hint(err, "read the file, then give that option again or add --trust-config");
}

/* A sandbox from before paths were recorded can only be checked for a link. */
static bool has_changed(const char *word, const char *then, const char *now)
{
	AUTO(free) char *place = linked_place(value_of(word));

	return then ? !streq(then, now) : place != NULL;
}

bool resolved_paths_inherit(struct definition *definition, const struct definition *old,
			    bool granted, struct err *err)
{
	for (size_t i = 0; i < old->options.count; i++) {
		const char *word = old->options.items[i];
		const char *then = json_string(json_get(old->resolved_paths, word));

		if (strlist_contains(&definition->options, word))
			continue;
		AUTO(free) char *now = is_read_into_guest(word) ? resolve_file(word) : NULL;

		if (now && !granted && has_changed(word, then, now) && !approve_change(word, err))
			return false;
		set_resolved(definition, word, now ? now : then);
	}
	return true;
}
