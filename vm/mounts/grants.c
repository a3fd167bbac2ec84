#include "vm/mounts/grants.h"

#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

void mount_grants_add(struct mount_grants *grants, const struct mount_spec *spec)
{
	grants->specs = xreallocarray(grants->specs, grants->count + 1, sizeof(*spec));
	grants->specs[grants->count++] = mount_spec_copy(spec);
}

void mount_grants_release(struct mount_grants *grants)
{
	while (grants->count)
		mount_spec_release(&grants->specs[--grants->count]);
	free(take_ptr(&grants->specs));
	globs_release(&grants->globs);
}

bool add_mount_patterns(struct globs *globs, const char *const *hide, const char *const *guest_only,
			struct err *err)
{
	for (; *hide; hide++)
		if (!globs_add(globs, GLOB_HIDE, *hide, err))
			return false;
	for (; *guest_only; guest_only++)
		if (!globs_add(globs, GLOB_GUEST_ONLY, *guest_only, err))
			return false;
	return true;
}

static bool resolve_words(struct mount_spec *spec, const struct mount_options *options,
			  const struct mount_request *request, bool literal, struct err *err)
{
	AUTO(mount_words_release)
	struct mount_words words = { .resolved = request->resolved, .literal = literal };

	mount_spec_release(spec);
	if (!mount_words_parse(&words, request->text, err) ||
	    !mount_spec_resolve(spec, &words, request->mode == MOUNT_READ_ONLY,
				options->preserve_paths, err))
		return false;
	if (request->mode == MOUNT_COPY_ON_WRITE && (literal || !spec->read_only)) {
		spec->read_only = spec->copy_on_write = true;
		spec->cow_owner = options->cow_owner;
	}
	return true;
}

/*
 * A stored word may be from when a suffix was part of the guest path. It stays so if the word would
 * be refused now, or if changes to a copy are kept under its name.
 */
static bool resolve(struct mount_spec *spec, const struct mount_options *options, size_t index,
		    struct err *err)
{
	const struct mount_request *request = &options->requests[index];
	bool resolved = resolve_words(spec, options, request, false, err);

	if (!options->stored ||
	    (resolved && spec->copy_on_write == (request->mode == MOUNT_COPY_ON_WRITE)))
		return resolved;
	return resolve_words(spec, options, request, true, &(struct err){ 0 });
}

/* How readily a stored mount is left out: first one that is read-only by a suffix. */
static int readiness(const struct mount_spec *spec, const struct mount_request *request)
{
	if (spec->copy_on_write || !strchr(path_name(request->text), ':'))
		return 0;
	return spec->read_only ? 2 : 1;
}

/* Nor need such a word fit beside the others any more. */
static bool still_fits(const struct mount_spec *spec, const struct mount_options *options,
		       size_t index, struct err *err)
{
	AUTO(mount_spec_release) struct mount_spec other = { 0 };
	int own = options->stored ? readiness(spec, &options->requests[index]) : 0;

	for (size_t i = 0; own && i < options->count; i++)
		if (i != index && resolve(&other, options, i, &(struct err){ 0 }) &&
		    readiness(&other, &options->requests[i]) <= own &&
		    !mount_spec_fits(spec, &other, err))
			return false;
	return true;
}

bool mount_grants_read(struct mount_grants *grants, const struct mount_options *options,
		       bool skip_missing, struct err *err)
{
	if (!add_mount_patterns(&grants->globs, options->hide, options->guest_only, err))
		return false;
	for (size_t i = 0; i < options->count; i++) {
		AUTO(mount_spec_release) struct mount_spec spec = { 0 };
		struct err failure = { 0 };
		bool resolved = resolve(&spec, options, i, &failure);

		if (!resolved && !skip_missing) {
			*err = failure;
			return false;
		}
		if (resolved && still_fits(&spec, options, i, &failure))
			mount_grants_add(grants, &spec);
		else
			report_warning("%s; going on without it", failure.message);
	}
	return true;
}

/* A path or a pattern may be any bytes, which a JSON string cannot. */
static void put_text(cJSON *parent, const char *key, const char *text)
{
	AUTO(buf_release) struct buf encoded = { 0 };

	if (utf8_valid(text, strlen(text))) {
		json_add_string(parent, key, text);
		return;
	}
	base64_encode(&encoded, text, strlen(text));
	json_add_string(json_add_object(parent, key), "base64", encoded.data);
}

static char *get_text(const cJSON *value)
{
	const char *encoded = json_string(json_get(value, "base64"));
	struct buf text = { 0 };

	return encoded && base64_decode(&text, encoded, strlen(encoded)) ? buf_detach(&text)
									 : json_dup_string(value);
}

static void put_texts(cJSON *object, const char *key, const struct strlist *texts)
{
	cJSON *array = json_add_array(object, key);

	for (size_t i = 0; i < texts->count; i++)
		put_text(array, NULL, texts->items[i]);
}

static bool get_texts(const cJSON *array, struct strlist *texts)
{
	const cJSON *value;

	cJSON_ArrayForEach(value, array) {
		char *text = get_text(value);

		if (!text)
			return false;
		strlist_add_owned(texts, text);
	}
	return cJSON_IsArray(array);
}

void mount_grants_remember(const struct mount_grants *grants, const struct strlist *given,
			   cJSON *record)
{
	cJSON *mounts = json_add_array(record, "mounts");

	for (size_t i = 0; i < grants->count; i++) {
		const struct mount_spec *spec = &grants->specs[i];
		cJSON *mount = json_add_object(mounts, NULL);

		json_add_string(mount, "name", spec->name);
		put_text(mount, "hostPath", spec->host_path);
		put_texts(mount, "guestPaths", &spec->targets);
		json_add_bool(mount, "writable", !spec->read_only);
		if (spec->copy_on_write)
			json_add_int(mount, "cowOwner", spec->cow_owner);
	}
	put_texts(record, "given", given);
	put_texts(record, "hide", &grants->globs.patterns[GLOB_HIDE]);
	put_texts(record, "guestOnly", &grants->globs.patterns[GLOB_GUEST_ONLY]);
}

static bool get_spec(const cJSON *mount, struct mount_spec *spec)
{
	int64_t owner = 0;

	spec->name = json_dup_string(json_get(mount, "name"));
	spec->host_path = get_text(json_get(mount, "hostPath"));
	spec->copy_on_write = json_int(json_get(mount, "cowOwner"), 0, INT32_MAX, &owner);
	spec->cow_owner = (uint32_t)owner;
	spec->read_only = spec->copy_on_write || !cJSON_IsTrue(json_get(mount, "writable"));
	return spec->name && spec->host_path && *spec->host_path == '/' &&
	       get_texts(json_get(mount, "guestPaths"), &spec->targets) && spec->targets.count;
}

/* Not a folder further down, where the patterns would match otherwise. */
static bool covers(const struct mount_grants *grants, const struct mount_spec *spec)
{
	for (size_t i = 0; i < grants->count; i++)
		if (streq(grants->specs[i].host_path, spec->host_path) &&
		    (spec->read_only || !grants->specs[i].read_only))
			return true;
	return false;
}

static bool refuse_damaged(struct err *err)
{
	return err_set(err, ERR_INVALID, "its mounts are damaged");
}

static bool get_grants(const cJSON *record, struct mount_grants *then, struct strlist *given,
		       struct err *err)
{
	AUTO(strlist_release) struct strlist hide = { 0 };
	AUTO(strlist_release) struct strlist guest_only = { 0 };
	const cJSON *mounts = json_get(record, "mounts"), *mount;

	if (!cJSON_IsArray(mounts) || cJSON_GetArraySize(mounts) > MOUNTS_MAX ||
	    !get_texts(json_get(record, "given"), given) ||
	    !get_texts(json_get(record, "hide"), &hide) ||
	    !get_texts(json_get(record, "guestOnly"), &guest_only))
		return refuse_damaged(err);
	cJSON_ArrayForEach(mount, mounts) {
		AUTO(mount_spec_release) struct mount_spec spec = { 0 };

		if (!get_spec(mount, &spec))
			return refuse_damaged(err);
		mount_grants_add(then, &spec);
	}
	return add_mount_patterns(&then->globs, strlist_vector(&hide), strlist_vector(&guest_only),
				  err);
}

/* May make the spec read-only. A copy cannot be unmounted, so one that is absent was missing. */
static bool outlasts(struct mount_spec *spec, const struct mount_grants *then,
		     const struct strlist *given)
{
	if (spec->copy_on_write || !strlist_contains(given, spec->host_path) || covers(then, spec))
		return true;
	spec->read_only = true;

	bool stays = covers(then, spec);

	report_note("%s stays %s until `esq mount` mounts it again", spec->host_path,
		    stays ? "read-only" : "unmounted");
	return stays;
}

bool mount_grants_recall(struct mount_grants *grants, const cJSON *record, enum recall recall,
			 struct strlist *given, struct err *err)
{
	AUTO(mount_grants_release) struct mount_grants options = *grants;
	AUTO(mount_grants_release) struct mount_grants then = { 0 };
	bool boots = !record || recall == RECALL_LOSSES;

	*grants = (struct mount_grants){ .globs = options.globs };
	options.globs = (struct globs){ 0 };
	if (record && !get_grants(record, &then, given, err))
		return false;
	for (size_t i = 0; boots && i < options.count; i++)
		if (outlasts(&options.specs[i], &then, given))
			mount_grants_add(grants, &options.specs[i]);
	for (size_t i = 0; !boots && i < then.count; i++)
		if (recall == RECALL_WHOLE || covers(&options, &then.specs[i]))
			mount_grants_add(grants, &then.specs[i]);
	for (size_t i = 0; i < options.count; i++)
		if (covers(grants, &options.specs[i]) &&
		    !strlist_contains(given, options.specs[i].host_path))
			strlist_add(given, options.specs[i].host_path);
	return globs_add_all(&grants->globs, &then.globs, err);
}

void mount_grants_give_again(cJSON *record, const char *folder)
{
	cJSON *given = json_get(record, "given"), *value;

	cJSON_ArrayForEach(value, given) {
		AUTO(free) char *text = get_text(value);

		if (text && streq(text, folder))
			break;
	}
	cJSON_Delete(cJSON_DetachItemViaPointer(given, value));
}
