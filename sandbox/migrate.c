#include "sandbox/migrate.h"

#include <stdio.h>

#include "image/checkpoint.h"
#include "image/pin.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/qemu/hardware.h"

/*
 * The file server's state (vm/mounts/state.c). Version 1 has each share's host path where version 2
 * has a digest of it.
 */

#define MOUNTS_1 "esq-mounts\n\1"
#define MOUNTS_2 "esq-mounts\n\2"

/* Moves the old state's bytes to the new one. After a fault, numbers read as 0. */
struct copier {
	struct buf from, to;
	bool bad;
};

static void copier_release(struct copier *copier)
{
	buf_release(&copier->from);
	buf_release(&copier->to);
}
#define auto_copier_release copier_release

static bool copy_bytes(struct copier *copier, uint64_t len)
{
	copier->bad |= len > copier->from.len;
	if (copier->bad)
		return false;
	buf_add(&copier->to, copier->from.data, len);
	buf_consume(&copier->from, len);
	return true;
}

static uint64_t copy_number(struct copier *copier)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64 && copy_bytes(copier, 1); shift += 7) {
		unsigned char byte = (unsigned char)copier->to.data[copier->to.len - 1];

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return number;
	}
	copier->bad = true;
	return 0;
}

static void copy_texts(struct copier *copier)
{
	for (uint64_t left = copy_number(copier); left && !copier->bad; left--)
		copy_bytes(copier, copy_number(copier));
}

static void convert_share(struct copier *copier)
{
	copy_number(copier); /* root node */
	copy_number(copier); /* mode */
	copy_bytes(copier, copy_number(copier)); /* name */

	size_t start = copier->to.len;
	uint64_t len = copy_number(copier);

	if (!copy_bytes(copier, len))
		return;

	struct short_text digest = short_digest(copier->to.data + copier->to.len - len, len);

	buf_truncate(&copier->to, start);
	buf_add_byte(&copier->to, (unsigned char)strlen(digest.text));
	buf_add_str(&copier->to, digest.text);
	copy_texts(copier); /* targets */
}

static bool convert_mounts(struct copier *copier)
{
	if (!skip_prefix(buf_str(&copier->from), MOUNTS_1))
		return false;
	buf_consume(&copier->from, strlen(MOUNTS_1));
	buf_add_str(&copier->to, MOUNTS_2);
	copy_number(copier); /* last node */
	copy_number(copier); /* last token */
	copy_texts(copier); /* guest-only patterns */
	copy_texts(copier); /* hide patterns */
	for (uint64_t devices = copy_number(copier); devices && !copier->bad; devices--)
		copy_number(copier);
	for (uint64_t shares = copy_number(copier); shares && !copier->bad; shares--)
		convert_share(copier);
	return copy_bytes(copier, copier->from.len);
}

/* The new file takes over the name alone, so a fork that links to the old one still has that. */
static bool migrate_mounts(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, CHECKPOINT_MOUNTS);
	AUTO(copier_release) struct copier copier = { 0 };

	if (!read_file(path, CHECKPOINT_MOUNTS_MAX, &copier.from, err))
		return !path_exists(path);
	return !convert_mounts(&copier) ||
	       write_file_atomic(path, copier.to.data, copier.to.len, 0600, err);
}

/*
 * checkpoint.json. Version 1 has QEMU's arguments for a machine, and only the names of its files.
 */

/* What follows prefix in the first value of the option that starts so, or NULL. */
static const char *find_argument(const struct strlist *args, const char *option, const char *prefix)
{
	for (size_t i = 1; i < args->count; i++)
		if (streq(args->items[i - 1], option) && skip_prefix(args->items[i], prefix))
			return skip_prefix(args->items[i], prefix);
	return NULL;
}

/* The machine type is such as pc-q35-10.2, and also tells the architecture. */
static bool read_machine_type(struct hardware *hardware, const struct strlist *args)
{
	hardware->arch = arch_host();
	if (!find_argument(args, "-machine", hardware->arch->machine))
		hardware->arch = arch_other(hardware->arch);

	const char *version = find_argument(args, "-machine", hardware->arch->machine);
	char *rest;

	if (!version || *version != '-')
		return false;

	unsigned long major = strtoul(version + 1, &rest, 10);

	if (*rest != '.')
		return false;
	hardware->machine_version = (int)(major * 100 + strtoul(rest + 1, NULL, 10));
	return true;
}

/* One that is damaged becomes null, and the checkpoint's disk is still of use. */
static cJSON *convert_machine(const cJSON *old)
{
	AUTO(strlist_release) struct strlist args = { 0 };
	const char *accelerator = json_string(json_get(old, "accelerator"));
	struct hardware hardware = { 0 };
	int64_t qemu_version, memory_mib;
	uint64_t cpus;

	json_strings(json_get(old, "args"), &args);

	const char *model = find_argument(&args, "-cpu", "");
	const char *count = find_argument(&args, "-smp", "");

	if (!model || !count || !accelerator || !parse_uint(count, 1, INT32_MAX, &cpus) ||
	    !accel_parse(accelerator, &hardware.accel, &(struct err){ 0 }) ||
	    !json_int(json_get(old, "qemuVersion"), 0, INT32_MAX, &qemu_version) ||
	    !json_int(json_get(old, "memoryMiB"), 1, INT32_MAX, &memory_mib) ||
	    !read_machine_type(&hardware, &args))
		return cJSON_CreateNull();
	snprintf(hardware.cpu_model, sizeof(hardware.cpu_model), "%s", model);
	hardware.cpus = (unsigned)cpus;
	hardware.memory_mib = (unsigned)memory_mib;
	hardware.vapic = hardware_implies_vapic(&hardware);
	hardware.nic = find_argument(&args, "-device", "virtio-net-pci");
	for (size_t i = 0; i < ARRAY_SIZE(hardware.arch->displays); i++)
		if (find_argument(&args, "-device", hardware.arch->displays[i]->device))
			hardware.display = hardware.arch->displays[i];

	/* Which CPU it ran on was not recorded, and need not be this one. */
	return hardware_describe(&hardware, (int)qemu_version, NULL);
}

static void replace_field(cJSON *record, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(record, key);
	json_add(record, key, value);
}

/* The record comes last, so a checkpoint whose record is new has nothing left to migrate. */
static bool migrate_checkpoint(const char *home, const char *dir, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record =
		store_read_record(dir, CHECKPOINT_RECORD, 1, &(struct err){ 0 });
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!record)
		return true;
	if (!migrate_mounts(dir, err))
		return false;

	AUTO(free) char *path = path_join(dir, CHECKPOINT_RECORD);
	AUTO(free) char *image = pinned_image_id(home);

	json_strings(json_get(record, "files"), &names);
	strlist_sort_unique(&names);
	replace_field(record, "version", cJSON_CreateNumber(2));
	replace_field(record, "image", image ? cJSON_CreateString(image) : cJSON_CreateNull());
	replace_field(record, "machine", convert_machine(json_get(record, "machine")));
	replace_field(record, "files", checkpoint_measure_files(dir, &names));
	return json_write_file(path, record, err);
}

bool migrate_checkpoints(const char *home, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	bool all = checkpoint_list_dirs(home, &dirs, err);

	for (size_t i = 0; i < dirs.count; i++) {
		struct err failure;

		if (migrate_checkpoint(home, dirs.items[i], &failure))
			continue;
		*err = failure;
		all = err_wrap(err, "cannot convert the checkpoint '%s' of an earlier esq",
			       path_name(dirs.items[i]));
	}
	return all;
}

/*
 * Version 1 of sandbox.json is the words of a command line, as they were spelled then, and the
 * directory in which they were typed.
 */
static const struct {
	const char *word;
	size_t offset;
} old_words[] = {
	{ "image", SPEC_OFFSET(image.source) },
	{ "os", SPEC_OFFSET(image.os) },
	{ "packages", SPEC_OFFSET(image.packages) },
	{ "run", SPEC_OFFSET(image.script) },
	{ "mirror", SPEC_OFFSET(image.mirror) },
	{ "mirror-key", SPEC_OFFSET(image.mirror_key) },
	{ "base-version", SPEC_OFFSET(image.base_version) },
	{ "parent", SPEC_OFFSET(image.parents) },
	{ "sha256", SPEC_OFFSET(image.sha256) },
	{ "arch", SPEC_OFFSET(machine.arch) },
	{ "init", SPEC_OFFSET(machine.init) },
	{ "accel", SPEC_OFFSET(machine.accel) },
	{ "cpus", SPEC_OFFSET(machine.cpus) },
	{ "memory", SPEC_OFFSET(machine.memory_mib) },
	{ "disk-size", SPEC_OFFSET(machine.disk_mib) },
	{ "display", SPEC_OFFSET(machine.display) },
	{ "enable-display", SPEC_OFFSET(machine.display) },
	{ "boot-timeout", SPEC_OFFSET(machine.boot_timeout_ms) },
	{ "max-processes", SPEC_OFFSET(machine.max_processes) },
	{ "codex-pty", SPEC_OFFSET(machine.codex_terminals) },
	{ "cache-dir", SPEC_OFFSET(downloads.cache_dir) },
	{ "wheel-dir", SPEC_OFFSET(downloads.wheel_dir) },
	{ "index-url", SPEC_OFFSET(downloads.index_url) },
	{ "quicksand-index", SPEC_OFFSET(downloads.quicksand_index) },
	{ "hide", SPEC_OFFSET(grants.hide) },
	{ "guest-only", SPEC_OFFSET(grants.guest_only) },
	{ "cow-owner", SPEC_OFFSET(grants.cow_owner) },
	{ "preserve-paths", SPEC_OFFSET(grants.preserve_paths) },
	{ "network", SPEC_OFFSET(grants.network) },
	{ "proxy", SPEC_OFFSET(grants.proxy) },
	{ "proxy-config", SPEC_OFFSET(grants.policy_file) },
	{ "allow", SPEC_OFFSET(grants.allow) },
	{ "upstream-proxy", SPEC_OFFSET(grants.upstream_proxy) },
	{ "upstream-ca", SPEC_OFFSET(grants.upstream_ca) },
	{ "publish", SPEC_OFFSET(grants.publish) },
	{ "guest-port", SPEC_OFFSET(grants.guest_ports) },
	{ "agent", SPEC_OFFSET(attach.coding_agent) },
	{ "run-user", SPEC_OFFSET(attach.user) },
	{ "launch", SPEC_OFFSET(attach.launch) },
};

static char *absolute_in(const char *directory, const char *path, struct err *err)
{
	bool stands_alone = *path == '/' || streq(path, "~") || skip_prefix(path, "~/");
	AUTO(free) char *joined = stands_alone ? xstrdup(path) : path_join(directory, path);

	return path_absolute(joined, err);
}

static cJSON *old_value(const struct sandbox_spec *spec, const struct spec_field *field,
			const char *text, struct err *err)
{
	AUTO(free) char *path =
		field->kind == FIELD_PATH && *text ? absolute_in(spec->directory, text, err) : NULL;
	cJSON *list = field->kind == FIELD_LIST ? spec_get(spec, field) : NULL;
	uint64_t number;
	int64_t ms;

	if (field->kind == FIELD_SWITCH)
		return cJSON_CreateTrue();
	if (field->kind == FIELD_LIST) {
		json_add_string(list ? list : (list = cJSON_CreateArray()), NULL, text);
		return list;
	}
	if (field == SPEC_FIELD(machine.boot_timeout_ms) && parse_seconds(text, &ms))
		return cJSON_CreateNumber((double)ms);
	if (field->kind == FIELD_NUMBER && parse_size_mib(text, &number))
		return cJSON_CreateNumber((double)number);
	if (field == SPEC_FIELD(grants.network) && streq(text, "mounts_only"))
		text = "mounts-only";
	return json_from_any_text(path ? path : text);
}

static bool take_old_word(struct sandbox_spec *spec, const char *word, const cJSON *pins,
			  struct err *err)
{
	for (size_t i = 0; skip_prefix(word, "--") && i < ARRAY_SIZE(old_words); i++) {
		const char *rest = skip_prefix(word + 2, old_words[i].word);
		const struct spec_field *field = spec_field_at(old_words[i].offset);

		if (!rest || !strchr("=", *rest))
			continue;

		AUTO(cJSON_Delete) cJSON *value = old_value(spec, field, rest + !!*rest, err);

		if (json_string(json_get(pins, word))) {
			cJSON_DeleteItemFromObjectCaseSensitive(spec->record.files, field->key);
			json_add_string(spec->record.files, field->key,
					json_string(json_get(pins, word)));
		}
		return spec_set(spec, field, value, err);
	}
	return skip_prefix(word, "--mount") ||
	       err_set(err, ERR_INVALID, "it has the word %s", word);
}

static bool is_directory_in(const char *directory, const char *text)
{
	AUTO(free) char *path = *text ? absolute_in(directory, text, &(struct err){ 0 }) : NULL;

	return path && path_is_directory(path);
}

/* [NAME=]PATH[:GUEST], which had no suffixes. */
static bool split_old_mount(struct mount_words *words, const char *directory, const char *text,
			    struct err *err)
{
	size_t name_len = strcspn(text, "=/");
	AUTO(free) char *as_path = xasprintf("/%.*s", (int)name_len, text);
	AUTO(free) char *as_name = mount_default_name(as_path);
	char *colon = NULL;

	if (text[name_len] == '=' &&
	    (streq(as_name, as_path + 1) || !is_directory_in(directory, text))) {
		words->name = xstrndup(text, name_len);
		text += name_len + 1;
	}

	AUTO(free) char *path = xstrdup(text);

	for (char *at = path; (at = strstr(at, ":/")); at++)
		colon = at;

	AUTO(free) char *before = colon ? xstrndup(path, (size_t)(colon - path)) : NULL;

	if (colon && (!is_directory_in(directory, path) || is_directory_in(directory, before))) {
		words->guest = xstrdup(colon + 1);
		*colon = '\0';
	}
	words->path = absolute_in(directory, path, err);
	return words->path;
}

/*
 * Whoever wrote PATH:GUEST:ro meant a suffix, and gets it. A copy keeps its odd path, since its
 * changes are filed under its name. A mount that this changes may no longer fit beside the others.
 */
static void heed_suffix(struct mount_spec *mount, struct mount_words *words)
{
	AUTO(mount_spec_release) struct mount_spec trial = { .host_path =
								     xstrdup(mount->host_path) };
	const char *suffixes = words->guest ? strchr(path_name(words->guest), ':') : NULL;

	if (!suffixes || mount->copy_on_write || streq(words->guest, words->path) ||
	    streq(words->guest, mount->host_path))
		return;

	AUTO(free) char *list = xasprintf("%s,", suffixes);
	AUTO(free) char *plain = xstrdup(words->guest);
	bool says_ro = strstr(list, ":ro,") || strstr(list, ",ro,") || strstr(list, ":ro:");

	mount_words_take_suffix(words, plain);
	if (!(words->says_rw && mount->read_only) &&
	    mount_spec_add_target(&trial, plain, &(struct err){ 0 })) {
		mount->optional = !streq(plain, words->guest);
		spec_set_text(&words->guest, plain);
	}
	mount->optional |= says_ro && !mount->read_only;
	mount->read_only |= says_ro;
}

/* Each start used to follow the path anew. A guest may have made any link that it could reach. */
static bool may_follow(const struct mount_list *unfollowed, const struct mount_spec *mount)
{
	for (size_t i = 0; i < unfollowed->count; i++) {
		const struct mount_spec *outer = &unfollowed->items[i];

		if (!outer->read_only && !streq(mount->host_path, outer->host_path) &&
		    path_is_within(mount->host_path, outer->host_path))
			return false;
	}
	return !mount->copy_on_write;
}

static bool take_old_mount(struct sandbox_spec *spec, const char *word, const cJSON *pins,
			   struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec mount = { 0 };
	const char *pinned = json_string(json_get(pins, word)), *equals = strchr(word, '=');

	if (!equals)
		return err_set(err, ERR_INVALID, "it has the word %s", word);
	if (!split_old_mount(&words, spec->directory, equals + 1, err))
		return false;

	/* Without pins, nothing tells whether a link was there from the start. */
	AUTO(free) char *real = realpath(words.path, NULL);
	AUTO(free) char *typed = path_collapse(words.path);
	bool is_unknown = real && (!pins || !utf8_valid(real, strlen(real)));

	mount.host_path = xstrdup(pinned ? pinned : is_unknown ? real : typed);
	mount.copy_on_write = skip_prefix(word, "--mount-cow=");
	mount.of_project = !skip_prefix(word, "--mount-ro=");
	mount.read_only = mount.copy_on_write || !mount.of_project;
	if (strstr(words.path, "/..") && !streq(typed, mount.host_path)) {
		AUTO(free) char *led_to = realpath(typed, NULL);

		if (!led_to || !streq(led_to, mount.host_path))
			spec_set_text(&typed, mount.host_path);
	}
	heed_suffix(&mount, &words);

	AUTO(free) char *name = words.guest ? NULL : mount_default_name(typed);

	if (!mount_spec_place(&mount, words.name ? words.name : name, STRINGS(words.guest), err) ||
	    (spec->grants.preserve_paths && !(mount_spec_add_target(&mount, typed, err) &&
					      mount_spec_add_target(&mount, mount.host_path, err))))
		return false;
	mount_list_insert(&spec->grants.mounts, spec->grants.mounts.count, &mount);
	return true;
}

static void follow_old_mounts(struct mount_list *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		AUTO(free) char *real = realpath(mounts->items[i].host_path, NULL);

		if (real && may_follow(mounts, &mounts->items[i]))
			spec_set_text(&mounts->items[i].host_path, real);
	}
}

/* A start took these from the config each time. What it said of the others was not recorded. */
static cJSON *guess_config(const struct sandbox_spec *spec)
{
	cJSON *config = cJSON_CreateObject();

	for (const struct spec_field *field = spec_fields; field->key; field++) {
		if (field != SPEC_FIELD(grants.mounts) && field != SPEC_FIELD(grants.publish) &&
		    field != SPEC_FIELD(grants.policy_file) && field != SPEC_FIELD(defaults.env))
			json_add_null(config, field->key);
		else if (spec_has(spec, field) && field->kind != FIELD_MOUNTS)
			json_add(config, field->key, spec_get(spec, field));
	}

	AUTO(mount_list_release) struct mount_list project = { 0 };

	for (size_t i = 0; i < spec->grants.mounts.count; i++)
		if (spec->grants.mounts.items[i].of_project)
			mount_list_insert(&project, project.count, &spec->grants.mounts.items[i]);
	json_add(config, SPEC_FIELD(grants.mounts)->key, mount_list_to_json(&project));
	return config;
}

static void allow_for_coding_agent(struct sandbox_spec *spec)
{
	const char *agent = spec->attach.coding_agent;

	if (agent)
		spec->grants.agent_allow = xasprintf("%s%snpm,pypi,apk,apt,cargo,go",
						     streq(agent, "codex") ? "" : "anthropic,",
						     streq(agent, "claude") ? "" : "openai,");
}

bool migrate_spec(struct sandbox_spec *spec, const cJSON *old, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	const cJSON *pins = json_get(old, "pins");

	spec->record.files = cJSON_CreateObject();
	spec->record.forked_from = json_dup_string(json_get(old, "forkedFrom"));
	if (!spec_set(spec, SPEC_FIELD(directory), json_get(old, "directory"), err))
		return false;
	if (!spec->directory || !json_strings(json_get(old, "options"), &words) ||
	    !json_int(json_get(old, "createdAt"), 0, JSON_MAX_INT, &spec->record.created_at))
		return err_set(err, ERR_INVALID, "it lacks its directory, its options or its time");
	for (size_t i = 0; i < words.count; i++)
		if (!take_old_word(spec, words.items[i], pins, err))
			return false;
	for (size_t i = 0; i < words.count; i++)
		if (skip_prefix(words.items[i], "--mount") &&
		    !take_old_mount(spec, words.items[i], pins, err))
			return false;
	follow_old_mounts(&spec->grants.mounts);
	allow_for_coding_agent(spec);
	spec->record.config = guess_config(spec);
	return true;
}
