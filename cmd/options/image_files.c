#include "cmd/options/image_files.h"

#include <sys/stat.h>

#include "cmd/lifecycle/named.h"
#include "cmd/options/spec.h"
#include "util/files.h"
#include "util/text.h"

static const size_t offsets[] = { SPEC_OFFSET(image.source), SPEC_OFFSET(image.script),
				  SPEC_OFFSET(image.mirror_key) };

static const char *path_in(const struct sandbox_spec *spec, const struct spec_field *field)
{
	return *(char *const *)spec_member(spec, field);
}

/* Where a path leads, if that is through a link. */
static char *linked_place(const char *path)
{
	AUTO(free) char *absolute = path_absolute(path, &(struct err){ 0 });
	AUTO(free) char *real = absolute ? realpath(absolute, NULL) : NULL;
	AUTO(free) char *tidy = real ? path_collapse(absolute) : NULL;

	return real && !streq(real, tidy) ? take_ptr(&real) : NULL;
}

/* An image's content is left out: it is large, and gets no network or secret by running. */
static struct short_text digest_of(const struct sandbox_spec *spec, const struct spec_field *field)
{
	const char *path = path_in(spec, field);
	AUTO(free) char *place = linked_place(path);
	AUTO(buf_release) struct buf all = { 0 };
	struct stat st;

	buf_printf(&all, "%s\n", place ? place : "");
	if (field->kind == FIELD_PATH && stat(path, &st) == 0 && S_ISREG(st.st_mode))
		read_file(path, MIB, &all, &(struct err){ 0 });
	return short_digest(all.data, all.len);
}

void image_files_record(struct sandbox_spec *spec)
{
	cJSON_Delete(spec->record.files);
	spec->record.files = cJSON_CreateObject();
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		const struct spec_field *field = spec_field_at(offsets[i]);

		if (spec_has(spec, field))
			json_add_string(spec->record.files, field->key,
					digest_of(spec, field).text);
	}
}

static bool approve_change(const struct sandbox_spec *old, const struct spec_field *field,
			   struct err *err)
{
	AUTO(free) char *place = linked_place(path_in(old, field));
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(buf_release) struct buf what = { 0 };

	spec_field_words(old, field, &words);
	text_add_one_line(&what, words.items[0]);
	buf_add_str(&what, " has changed since the sandbox was made");
	if (place) {
		buf_add_str(&what, ", and leads to ");
		text_add_one_line(&what, place);
	}

	AUTO(free) char *question = xasprintf("%s. Use it?", what.data);

	if (isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && user_agrees(question))
		return true;
	err_set(err, ERR_NEEDS_APPROVAL, "%s", what.data);
	return err_hint(err, "read the file, then give that option again or add --trust-config");
}

/* With no digest, it can only be checked for a link. */
static bool has_changed(const struct sandbox_spec *old, const struct spec_field *field)
{
	const char *then = json_string(json_get(old->record.files, field->key));
	AUTO(free) char *place = linked_place(path_in(old, field));

	return then ? !streq(then, digest_of(old, field).text) : place != NULL;
}

bool image_files_approve(const struct sandbox_spec *old, const struct sandbox_spec *given,
			 bool granted, struct err *err)
{
	for (size_t i = 0; !granted && i < ARRAY_SIZE(offsets); i++) {
		const struct spec_field *field = spec_field_at(offsets[i]);

		if (spec_has(old, field) && !spec_has(given, field) && has_changed(old, field) &&
		    !approve_change(old, field, err))
			return false;
	}
	return true;
}
