/* Control routes that change a sandbox's mounts and spec, and copy files to and from it. */
#include "sandbox/edit.h"
#include "sandbox/owner.h"
#include "sandbox/unnamed.h"
#include "serve/api/routes.h"
#include "util/text.h"
#include "vm/guest/copy.h"

static bool bad_field(const char *key, const char *wanted, struct err *err)
{
	return err_set(err, ERR_INVALID, "'%s' must be %s", key, wanted);
}

static bool read_text(const cJSON *body, const char *key, bool required, char **text,
		      struct err *err)
{
	*text = json_dup_string(json_get(body, key));
	return *text || (!required && !json_get(body, key)) || bad_field(key, "a string", err);
}

static bool read_patterns(const cJSON *body, const char *key, struct strlist *patterns,
			  struct err *err)
{
	return !json_get(body, key) || json_strings(json_get(body, key), patterns) ||
	       bad_field(key, "an array of strings", err);
}

static bool read_spec(const cJSON *body, struct mount_spec *spec, struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	const char *mode = json_get(body, "mode") ? json_string(json_get(body, "mode")) : "rw";
	const cJSON *preserve = json_get(body, "preservePaths");

	if (!mode || !(streq(mode, "ro") || streq(mode, "rw")))
		return bad_field("mode", "\"ro\" or \"rw\"", err);
	if (preserve && !cJSON_IsBool(preserve))
		return bad_field("preservePaths", "true or false", err);
	if (!read_text(body, "hostPath", true, &words.path, err) ||
	    !read_text(body, "name", false, &words.name, err) ||
	    !read_text(body, "guestPath", false, &words.guest, err))
		return false;
	if (words.guest && !streq(words.guest, words.path))
		mount_words_take_suffix(&words, words.guest);
	return mount_spec_resolve(spec, &words, streq(mode, "ro"), cJSON_IsTrue(preserve), err);
}

bool route_mount(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body =
		request_fields(request,
			       STRINGS("hostPath", "name", "guestPath", "mode", "preservePaths",
				       "hide", "guestOnly"),
			       err);
	AUTO(mount_spec_release) struct mount_spec spec = { .optional = true };
	AUTO(strlist_release) struct strlist hide = { 0 };
	AUTO(strlist_release) struct strlist guest_only = { 0 };

	return body && read_spec(body, &spec, err) && read_patterns(body, "hide", &hide, err) &&
	       read_patterns(body, "guestOnly", &guest_only, err) &&
	       grants_mount(request_grants(request), request->lease.vm, &spec,
			    strlist_vector(&hide), strlist_vector(&guest_only), err) &&
	       route_mounts(request, err);
}

bool route_unmount(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("mount"), err);
	AUTO(free) char *which = NULL;

	return body && read_text(body, "mount", true, &which, err) &&
	       grants_unmount(request_grants(request), request->lease.vm, which, err) &&
	       route_mounts(request, err);
}

bool route_update(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("spec", "reset"), err);
	AUTO(spec_release) struct sandbox_spec wanted = { 0 };
	AUTO(strlist_release) struct strlist reset = { 0 };
	const cJSON *spec = json_get(body, "spec");

	return body && (!spec || spec_from_json(&wanted, spec, err)) &&
	       mount_list_follow(&wanted.grants.mounts, err) &&
	       read_patterns(body, "reset", &reset, err) &&
	       grants_update(request_grants(request), request->lease.vm, &wanted, &reset, err) &&
	       reply_json(request, edit_describe(request_grants(request)));
}

static bool reply_counts(struct request *request, const struct tree_counts *counts)
{
	cJSON *reply = cJSON_CreateObject();

	json_add_int(reply, "files", (int64_t)counts->files);
	json_add_int(reply, "directories", (int64_t)counts->directories);
	json_add_int(reply, "bytes", (int64_t)counts->bytes);
	json_add_int(reply, "skipped", (int64_t)counts->skipped);
	return reply_json(request, reply);
}

bool route_copy(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body =
		request_fields(request, STRINGS("to", "hostPath", "guestPath"), err);
	const char *to = json_string(json_get(body, "to"));
	const char *host = json_string(json_get(body, "hostPath"));
	const char *guest = json_string(json_get(body, "guestPath"));
	struct tree_counts counts = { 0 };

	if (!body || !grants_check_host_files(request_grants(request), err))
		return false;
	if (!to || !(streq(to, "guest") || streq(to, "host")))
		return bad_field("to", "\"guest\" or \"host\"", err);
	if (!host || *host != '/')
		return bad_field("hostPath", "an absolute path", err);
	if (!guest)
		return bad_field("guestPath", "a string", err);

	bool to_guest = streq(to, "guest");
	const struct copy_spec spec = {
		.source = to_guest ? host : guest,
		.destination = to_guest ? guest : host,
		.to_guest = to_guest,
		.hangup_fd = &request->socket,
		.filter.unlocks = unnamed_holds(host), /* where `esq cp -` unpacks its archive */
	};

	return sandbox_copy(request->lease.vm, &spec, &counts, err) &&
	       reply_counts(request, &counts);
}
