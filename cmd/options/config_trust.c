#include "cmd/options/config_trust.h"

#include <stdio.h>
#include <sys/stat.h>

#include "cmd/lifecycle/named.h"
#include "cmd/options/sbx.h"
#include "image/save.h"
#include "image/smolvm.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/spec.h"
#include "vm/net/proxy/policy.h"

#define APPROVALS "approvals"
#define FORMAT 1
#define PLAIN_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"

/* An option that is not named in this file needs approval, so a new one is safe by default. */
static const char *const harmless_options[] = {
	"name",
	"cpus",
	"memory",
	"disk-size",
	"boot-timeout",
	"hide",
	"guest-only",
	"preserve-paths",
	"cow-owner",
	"writable-mounts",
	"run-user",
	"stop-on-exit",
	"install-timeout",
	"codex-pty",
	"max-processes",
	"init",
	"packages",
	"base-version",
	"arch",
	"display",
	"enable-display",
	"workdir",
	"ttl",
	"idle-timeout",
};

static const char *const harmless_values[][2] = {
	{ "network", "none" },        { "network", "mounts-only" },
	{ "proxy", "false" },         { "copy-host-credentials", "false" },
	{ "auth-port", "false" },     { "git-config", "false" },
	{ "auth-host-port", "1455" }, { "auth-guest-port", "1455" },
	{ "keep-ready", "auto" },     { "keep-ready", "never" },
};

static bool names_image(const struct opt *opt)
{
	return streq(opt->name, "image") || streq(opt->name, "os");
}

/* The real place that a value names on the host, or NULL. The caller frees it. */
static char *place_of(const struct opt *opt, const char *value)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	char *save = names_image(opt) ? save_find(value) : NULL;

	if (save)
		return save;
	if (!is_mount_option(opt->name))
		return opt->complete || names_image(opt) ? realpath(value, NULL) : NULL;
	return mount_words_parse(&words, value, &(struct err){ 0 }) ? realpath(words.path, NULL)
								    : NULL;
}

/* With no link or .. in the path, which the guest could later send elsewhere. */
static bool leads_straight_to(const char *mount, const char *place)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };

	return mount_words_parse(&words, mount, &(struct err){ 0 }) && streq(words.path, place);
}

static size_t count_mounts(const struct config_file *file)
{
	size_t count = 0;

	for (size_t i = 0; i < file->count; i++)
		if (is_mount_option(file->settings[i].opt->name))
			count += file->settings[i].values.count;
	return count;
}

static bool is_harmless(const struct config_file *file, const struct opt *opt, const char *value)
{
	if (file->meets_other_mounts &&
	    (streq(opt->name, "project-path") || streq(opt->name, "writable-mounts")))
		return streq(value, "false") && !opt->value;

	/* With no proxy, an agent's guest gets the real key that --env lists. */
	if (file->meets_variables && streq(opt->name, "network"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(harmless_options); i++)
		if (streq(opt->name, harmless_options[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(harmless_values); i++)
		if (streq(opt->name, harmless_values[i][0]) && streq(value, harmless_values[i][1]))
			return true;

	AUTO(free) char *project = getcwd(NULL, 0);
	AUTO(free) char *place = place_of(opt, value);
	bool inside = project && place && path_is_within(place, project);

	/* Patterns apply below a mount's top. */
	if (inside && file->meets_hiding && !streq(place, project))
		return false;

	/* Through a second mount, the guest could swap a subfolder for a link to anywhere. */
	if (is_mount_option(opt->name))
		return inside && leads_straight_to(value, place) &&
		       (streq(place, project) || count_mounts(file) == 1);

	/* --os ubuntu logs in to Docker Hub. */
	return names_image(opt) && !place && !value[strspn(value, PLAIN_NAME)] &&
	       !(streq(opt->name, "os") && streq(value, "ubuntu"));
}

bool setting_needs_approval(const struct config_file *file, const struct setting *setting)
{
	for (size_t i = 0; i < setting->values.count; i++)
		if (!is_harmless(file, setting->opt, setting->values.items[i]))
			return true;
	return false;
}

/* The agent that one of sbx's image folders asks for, or NULL. The caller frees it. */
static char *agent_of_image(const char *folder)
{
	AUTO(free) char *path = path_join(folder, SMOLVM_MANIFEST);
	struct stat st;
	AUTO(cJSON_Delete) cJSON *manifest = stat(path, &st) == 0 && S_ISREG(st.st_mode)
						     ? json_read_file(path, MIB, &(struct err){ 0 })
						     : NULL;

	return json_dup_string(json_get(json_get(manifest, "sbx"), "agent"));
}

static void add_request(struct buf *lines, const struct setting *setting, const char *value)
{
	AUTO(free) char *place = place_of(setting->opt, value);
	AUTO(free) char *agent = names_image(setting->opt) ? agent_of_image(value) : NULL;

	buf_printf(lines, "  %s = ", setting->source->key);
	text_add_one_line(lines, value);
	if (place && !streq(place, value)) {
		buf_add_str(lines, "  (");
		text_add_one_line(lines, place);
		buf_add_byte(lines, ')');
	}
	if (agent) {
		buf_add_str(lines, ", which gives a network and your API key to the agent ");
		text_add_one_line(lines, agent);
	}
	if (streq(setting->opt->name, "project-path"))
		buf_add_str(lines, ", which makes every mount writable");
	buf_add_byte(lines, '\n');
}

/* A line for each value that needs approval. */
static char *list_requests(const struct config_file *file)
{
	struct buf lines = { 0 };

	for (size_t each = 0; each < file->count; each++) {
		const struct setting *setting = &file->settings[each];

		for (size_t i = 0; i < setting->values.count; i++)
			if (!is_harmless(file, setting->opt, setting->values.items[i]))
				add_request(&lines, setting, setting->values.items[i]);
	}
	return buf_detach(&lines);
}

/* Covers where its links lead, and the files that it names, which a guest could edit as well. */
static struct short_text fingerprint(const struct config_file *file)
{
	AUTO(buf_release) struct buf all = { 0 };
	struct stat st;

	buf_add(&all, buf_str(&file->text), file->text.len + 1);
	for (size_t each = 0; each < file->count; each++)
		for (size_t i = 0; i < file->settings[each].values.count; i++)
			add_request(&all, &file->settings[each],
				    file->settings[each].values.items[i]);
	for (const char *const *name = STRINGS("proxy-config", "run"); *name; name++) {
		const struct setting *setting = config_file_find(file, *name);

		if (setting && stat(setting->values.items[0], &st) == 0 && S_ISREG(st.st_mode))
			read_file(setting->values.items[0], MIB, &all, &(struct err){ 0 });
	}
	return short_digest(all.data, all.len);
}

static char *record_name(const char *subject)
{
	return xasprintf("%s.json", short_digest(subject, strlen(subject)).text);
}

static const char *sandbox_name(const struct config_file *file)
{
	const struct setting *setting = config_file_find(file, "name");

	return setting ? setting->values.items[0] : NULL;
}

static cJSON *read_approval(const struct config_file *file)
{
	struct err ignored;
	AUTO(free) char *path = path_absolute(file->path, &ignored);
	AUTO(free) char *folder = store_state_path(APPROVALS, &ignored);
	AUTO(free) char *name = path && folder ? record_name(path) : NULL;

	return name ? store_read_record(folder, name, FORMAT, &ignored) : NULL;
}

static bool has_text(const cJSON *record, const char *key, const char *text)
{
	const char *found = json_string(json_get(record, key));

	return found && streq(found, text);
}

bool config_is_approved(const struct config_file *file)
{
	AUTO(free) char *requests = list_requests(file);
	AUTO(cJSON_Delete) cJSON *record = *requests ? read_approval(file) : NULL;

	return !*requests || has_text(record, "fingerprint", fingerprint(file).text);
}

bool config_name_is_approved(const struct config_file *file)
{
	AUTO(cJSON_Delete) cJSON *record = read_approval(file);

	return has_text(record, "name", sandbox_name(file)) ||
	       has_text(record, "fingerprint", fingerprint(file).text);
}

static bool record_approval(const struct config_file *file, const char *approved, struct err *err)
{
	AUTO(free) char *path = path_absolute(file->path, err);
	AUTO(free) char *folder = path ? store_state_path(APPROVALS, err) : NULL;

	if (!folder)
		return false;

	AUTO(free) char *name = record_name(path);
	AUTO(free) char *record_path = path_join(folder, name);
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", FORMAT);
	json_add_string(record, "file", path);
	json_add_string(record, "fingerprint", approved);
	json_add_string(record, "name", sandbox_name(file));
	return make_dirs(folder, err) && json_write_file(record_path, record, err);
}

bool config_approve(const struct config_file *file, struct err *err)
{
	return record_approval(file, fingerprint(file).text, err);
}

bool config_approve_name(const struct config_file *file, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = read_approval(file);

	return record_approval(file, json_string(json_get(record, "fingerprint")), err);
}

bool config_seek_approval(const struct config_file *file, bool granted, struct err *err)
{
	if (config_is_approved(file))
		return true;
	if (granted)
		return config_approve(file, err);

	AUTO(free) char *requests = list_requests(file);
	const struct short_text shown = fingerprint(file);

	if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO)) {
		err_set(err, ERR_NEEDS_APPROVAL,
			"%s asks for more than this folder, and there is no terminal to approve it "
			"on",
			file->path);
		err_hint(err, "read the file, then add --trust-config");
		return err_detail(err, requests, strlen(requests));
	}
	fprintf(stderr, "%s is new or has changed, and asks for more than this folder:\n%s",
		file->path, requests);
	if (!user_agrees("Allow this?"))
		return err_set(err, ERR_NEEDS_APPROVAL, "%s was not approved", file->path);
	if (!streq(shown.text, fingerprint(file).text))
		return err_set(err, ERR_NEEDS_APPROVAL,
			       "what %s names changed while you were asked", file->path);
	return record_approval(file, shown.text, err);
}

char *config_copy_policy(const char *path, struct err *err)
{
	AUTO(free) char *absolute = path_absolute(path, err);
	AUTO(free) char *folder = absolute ? store_state_path(STORE_POLICIES, err) : NULL;
	AUTO(free) char *dir = folder ? path_parent(absolute) : NULL;
	AUTO(cJSON_Delete) cJSON *document =
		dir ? json_read_file(absolute, POLICY_SIZE_LIMIT, err) : NULL;
	AUTO(policy_release) struct policy *policy =
		document ? policy_parse(document, dir, err) : NULL;
	AUTO(buf_release) struct buf text = { 0 };

	if (!policy) {
		if (document)
			err_wrap(err, "%s", path);
		return NULL;
	}
	json_print(&text, policy->document);

	AUTO(free) char *name = record_name(text.data);
	AUTO(free) char *copy = path_join(folder, name);

	if (path_exists(copy) ||
	    (make_dirs(folder, err) && write_file_atomic(copy, text.data, text.len, 0600, err)))
		return take_ptr(&copy);
	return NULL;
}

bool config_stale_approvals(struct strlist *paths, struct err *err)
{
	AUTO(free) char *folder = store_state_path(APPROVALS, err);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!folder || !list_dir(folder, &names, err))
		return false;
	for (size_t i = 0; i < names.count; i++) {
		AUTO(cJSON_Delete) cJSON *record =
			store_read_record(folder, names.items[i], FORMAT, &(struct err){ 0 });
		const char *file = json_string(json_get(record, "file"));

		if (file && !path_exists(file))
			strlist_add_owned(paths, path_join(folder, names.items[i]));
	}
	return true;
}
