/* COPY and ADD. */
#include "image/containerfile/planner.h"

#include <limits.h>

#include "image/containerfile/context.h"
#include "image/oci/reference.h"
#include "mux/pack/modes.h"
#include "util/files.h"
#include "util/text.h"

#define DOCUMENT_MODE 0644

static bool add_document(const struct planning *planning, const struct here_document *document,
			 struct build_input *input, struct err *err)
{
	char *body = document->is_quoted
			     ? xstrdup(document->body)
			     : containerfile_expand_document(document->body, planning->scope, err);

	if (!body)
		return false;
	strlist_add(&input->documents, document->name);
	strlist_add_owned(&input->documents, body);
	return (!strchr(document->name, '/') && document->name[strspn(document->name, ".")]) ||
	       err_set(err, ERR_INVALID, "'%.60s' cannot be a file's name", document->name);
}

/* All words but those that open a here-document. */
static bool read_words(const struct planning *planning, struct strlist *words, struct err *err)
{
	const struct instruction *copy = planning->instruction;
	AUTO(buf_release) struct buf text = { 0 };
	size_t bytes = 0;

	for (size_t i = 0; i < copy->items.count; i++) {
		char *word = containerfile_expand(copy->items.items[i], planning->scope, err);

		if (!word)
			return false;
		strlist_add_owned(words, word);
		if ((bytes += strlen(word)) > CONTAINERFILE_MAX_EXPANDED)
			return err_set(err, ERR_INVALID, "its paths are too long");
	}
	for (const char *at = copy->text; !copy->items.count && *at;) {
		at += here_marker_length(at);

		AUTO(free) char *word = containerfile_take_word(&at, copy->escape);

		buf_printf(&text, " %s", word);
	}
	return containerfile_split(buf_str(&text), planning->scope, words, err);
}

/* With --parents, a /./ marks where the parents start. */
static bool add_source(const struct planning *planning, const char *word, struct build_input *input,
		       struct err *err)
{
	const char *pivot = input->parents ? strstr(word, "/./") : NULL;
	AUTO(free) char *head = xstrndup(word, pivot ? (size_t)(pivot - word) : PATH_MAX);
	AUTO(free) char *top = plan_pattern(head);
	AUTO(free) char *rest = plan_pattern(pivot ? pivot : "");

	if (strlen(word) >= PATH_MAX)
		return err_set(err, ERR_INVALID, "a source's path is too long");
	if (*word == '/' || (!strstr(word, "://") && !skip_prefix(word, "git@")))
		strlist_printf(&input->sources, "%s%s%s", top, pivot ? "/." : "",
			       pivot && !*rest ? "/*" : rest);
	else if (planning->instruction->kind == INSTRUCTION_ADD)
		strlist_add(&input->sources, word);
	else
		return err_set(err, ERR_INVALID, "COPY takes no URL, but ADD does");
	return true;
}

static bool read_paths(const struct planning *planning, struct build_step *step, struct err *err)
{
	const struct instruction *copy = planning->instruction;
	AUTO(strlist_release) struct strlist words = { 0 };

	if (!read_words(planning, &words, err))
		return false;
	if (!words.count || words.count + copy->document_count < 2)
		return err_set(err, ERR_INVALID, "write %s SOURCE... DESTINATION", copy->keyword);
	for (size_t i = 0; i + 1 < words.count; i++)
		if (!add_source(planning, words.items[i], step->inputs, err))
			return false;
	for (size_t i = 0; i < copy->document_count; i++)
		if (!add_document(planning, &copy->documents[i], step->inputs, err))
			return false;

	const char *given = words.items[words.count - 1], *name = path_name(given);
	AUTO(free) char *path = plan_path(planning, *given ? given : ".", err);
	bool is_directory = !*name || streq(name, ".");

	return path &&
	       plan_set(&step->path, xasprintf("%s%s", path, is_directory && path[1] ? "/" : ""));
}

static bool read_switch(const struct planning *planning, const char *name, bool *value,
			struct err *err)
{
	AUTO(free) char *text = plan_flag(planning, name, err);

	return text && plan_read_switch(name, text, value, err);
}

static bool read_exclusions(const struct planning *planning, struct build_input *input,
			    struct err *err)
{
	for (const char *const *flag = strlist_vector(&planning->instruction->flags); *flag;
	     flag++) {
		const char *text = skip_prefix(*flag, "exclude=");
		AUTO(free) char *line =
			containerfile_expand(text ? text : "", planning->scope, err);

		if (!line)
			return false;
		if (strlen(line) >= PATH_MAX)
			return err_set(err, ERR_INVALID, "a pattern is too long");
		ignore_line_add(&input->excluded, line);
	}
	return true;
}

/* A git repository's is a commit, and the build refuses those. */
static bool read_checksum(const struct planning *planning, struct build_input *input,
			  struct err *err)
{
	AUTO(free) char *text = plan_flag(planning, "checksum", err);

	if (!text || !*text)
		return text;
	if (input->sources.count != 1 || !source_is_url(input->sources.items[0]))
		return err_set(err, ERR_INVALID, "--checksum is for one URL");
	if (oci_digest_hex(text))
		return plan_set(&input->sha256, xstrdup(oci_digest_hex(text)));
	return source_is_git(input->sources.items[0]) ||
	       err_set(err, ERR_INVALID, "write --checksum=sha256: and 64 lower-case hex digits");
}

/* --link only arranges a container's layers, and an image here has one. */
bool plan_copy(const struct planning *planning, struct err *err)
{
	struct build_step *step = plan_add_step(planning);
	struct build_input *input = plan_add_input(step);
	AUTO(free) char *from = plan_flag(planning, "from", err);

	input->mode = DOCUMENT_MODE;
	input->unpacks_files = planning->instruction->kind == INSTRUCTION_ADD;
	if (!from || !plan_set(&step->user, plan_flag(planning, "chown", err)) ||
	    !plan_set(&step->mode, plan_flag(planning, "chmod", err)) ||
	    !read_switch(planning, "parents", &input->parents, err) ||
	    !read_switch(planning, "unpack", &input->unpacks_files, err) ||
	    !read_switch(planning, "unpack", &input->unpacks_urls, err) ||
	    !read_exclusions(planning, input, err) || !read_paths(planning, step, err) ||
	    !read_checksum(planning, input, err))
		return false;
	if (*step->mode && !mode_change(step->mode, false, &(unsigned){ 0 }))
		return err_set(err, ERR_INVALID,
			       "--chmod takes a mode such as 755 or u+x, not '%.60s'", step->mode);
	if (*from && input->documents.count)
		return err_set(err, ERR_INVALID, "a here-document comes from no other stage");
	return !*from || (input->from = planning->find_stage(planning, from, err));
}
