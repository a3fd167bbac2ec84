#include "sandbox/spec.h"

#include "image/qcow2.h"
#include "util/text.h"

#define MAX_CPUS 64
#define MIN_MEMORY_MIB 256
#define MAX_MEMORY_MIB 65536
#define MAX_PROCESSES_LIMIT 256
#define LABELS_MAX 64
#define LABEL_KEY_MAX 128
#define LABEL_VALUE_MAX 1024
#define LABEL_KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/"

#define AT SPEC_OFFSET

const struct spec_field spec_fields[] = {
	{ "directory", AT(directory), FIELD_PATH },
	{ "labels", AT(labels), FIELD_LABELS, CHANGES_ANYTIME },

	{ "image.source", AT(image.source), FIELD_TEXT },
	{ "image.os", AT(image.os), FIELD_TEXT },
	{ "image.packages", AT(image.packages), FIELD_LIST },
	{ "image.script", AT(image.script), FIELD_PATH },
	{ "image.mirror", AT(image.mirror), FIELD_TEXT },
	{ "image.mirrorKey", AT(image.mirror_key), FIELD_PATH },
	{ "image.baseVersion", AT(image.base_version), FIELD_TEXT },
	{ "image.parents", AT(image.parents), FIELD_LIST },
	{ "image.sha256", AT(image.sha256), FIELD_LIST },

	{ "machine.arch", AT(machine.arch), FIELD_TEXT },
	{ "machine.init", AT(machine.init), FIELD_TEXT,
	  .choices = STRINGS("auto", "image", "esq") },
	{ "machine.accel", AT(machine.accel), FIELD_TEXT, CHANGES_STOPPED },
	{ "machine.cpus", AT(machine.cpus), FIELD_NUMBER, CHANGES_STOPPED, 1, MAX_CPUS },
	{ "machine.memoryMiB", AT(machine.memory_mib), FIELD_NUMBER, CHANGES_STOPPED,
	  MIN_MEMORY_MIB, MAX_MEMORY_MIB },
	{ "machine.diskMiB", AT(machine.disk_mib), FIELD_NUMBER, CHANGES_STOPPED, 1,
	  QCOW2_MAX_BYTES / MIB },
	{ "machine.display", AT(machine.display), FIELD_SWITCH, CHANGES_STOPPED },
	{ "machine.bootTimeoutMs", AT(machine.boot_timeout_ms), FIELD_NUMBER, CHANGES_STOPPED, 1,
	  JSON_MAX_INT },
	{ "machine.maxProcesses", AT(machine.max_processes), FIELD_NUMBER, CHANGES_STOPPED, 1,
	  MAX_PROCESSES_LIMIT },
	{ "machine.codexTerminals", AT(machine.codex_terminals), FIELD_SWITCH, CHANGES_STOPPED },
	{ "machine.keepReady", AT(machine.keep_ready), FIELD_TEXT, CHANGES_STOPPED,
	  .choices = STRINGS("auto", "always", "never") },

	{ "lifetime.ttlMs", AT(lifetime.ttl_ms), FIELD_NUMBER, CHANGES_STOPPED, 1, JSON_MAX_INT },
	{ "lifetime.idleTimeoutMs", AT(lifetime.idle_timeout_ms), FIELD_NUMBER, CHANGES_STOPPED, 1,
	  JSON_MAX_INT },

	{ "downloads.cacheDir", AT(downloads.cache_dir), FIELD_PATH, CHANGES_STOPPED },
	{ "downloads.wheelDir", AT(downloads.wheel_dir), FIELD_PATH, CHANGES_STOPPED },
	{ "downloads.indexUrl", AT(downloads.index_url), FIELD_TEXT, CHANGES_STOPPED },
	{ "downloads.quicksandIndex", AT(downloads.quicksand_index), FIELD_TEXT, CHANGES_STOPPED },

	{ "grants.mounts", AT(grants.mounts), FIELD_MOUNTS, CHANGES_ANYTIME },
	{ "grants.hide", AT(grants.hide), FIELD_LIST, CHANGES_ANYTIME },
	{ "grants.guestOnly", AT(grants.guest_only), FIELD_LIST, CHANGES_ANYTIME },
	{ "grants.cowOwner", AT(grants.cow_owner), FIELD_NUMBER, CHANGES_STOPPED, 0, INT32_MAX },
	{ "grants.preservePaths", AT(grants.preserve_paths), FIELD_SWITCH, CHANGES_STOPPED },
	{ "grants.network", AT(grants.network), FIELD_TEXT, CHANGES_STOPPED,
	  .choices = STRINGS("none", "full", "mounts-only") },
	{ "grants.proxy", AT(grants.proxy), FIELD_SWITCH, CHANGES_STOPPED },
	{ "grants.policyFile", AT(grants.policy_file), FIELD_PATH, CHANGES_STOPPED },
	{ "grants.allow", AT(grants.allow), FIELD_LIST, CHANGES_ANYTIME },
	{ "grants.codingAgentAllow", AT(grants.agent_allow), FIELD_TEXT },
	{ "grants.deny", AT(grants.deny), FIELD_LIST, CHANGES_STOPPED },
	{ "grants.rules", AT(grants.rules), FIELD_ARRAY, CHANGES_STOPPED },
	{ "grants.upstreamProxy", AT(grants.upstream_proxy), FIELD_TEXT, CHANGES_STOPPED },
	{ "grants.upstreamCa", AT(grants.upstream_ca), FIELD_PATH, CHANGES_STOPPED },
	{ "grants.publish", AT(grants.publish), FIELD_LIST, CHANGES_ANYTIME },
	{ "grants.guestPorts", AT(grants.guest_ports), FIELD_LIST, CHANGES_STOPPED },

	{ "defaults.env", AT(defaults.env), FIELD_LIST, CHANGES_STOPPED },
	{ "defaults.cwd", AT(defaults.cwd), FIELD_TEXT, CHANGES_STOPPED },

	{ "attach.codingAgent", AT(attach.coding_agent), FIELD_TEXT },
	{ "attach.user", AT(attach.user), FIELD_TEXT },
	{ "attach.launch", AT(attach.launch), FIELD_TEXT },
	{ "attach.gitConfig", AT(attach.git_config), FIELD_SWITCH, CHANGES_STOPPED },
	{ "attach.authPort", AT(attach.auth_port), FIELD_SWITCH, CHANGES_STOPPED },
	{ "attach.authHostPort", AT(attach.auth_host_port), FIELD_NUMBER, CHANGES_STOPPED, 1,
	  UINT16_MAX },
	{ "attach.authGuestPort", AT(attach.auth_guest_port), FIELD_NUMBER, CHANGES_STOPPED, 1,
	  UINT16_MAX },
	{ "attach.stopOnExit", AT(attach.stop_on_exit), FIELD_SWITCH, CHANGES_STOPPED },

	{ "record.createdAt", AT(record.created_at), FIELD_NUMBER, CHANGES_NEVER, 0, JSON_MAX_INT },
	{ "record.forkedFrom", AT(record.forked_from), FIELD_TEXT },
	{ "record.ofGateway", AT(record.of_gateway), FIELD_SWITCH },
	{ "record.imported", AT(record.is_imported), FIELD_SWITCH },
	{ "record.setAside", AT(record.set_aside), FIELD_MOUNTS },
	{ "record.files", AT(record.files), FIELD_OBJECT },
	{ "record.config", AT(record.config), FIELD_OBJECT },
	{ "record.policyFile", AT(record.policy_file), FIELD_OBJECT },
	{ 0 },
};

const struct spec_field *spec_field_at(size_t offset)
{
	const struct spec_field *field = spec_fields;

	while (field->key && field->offset != offset)
		field++;
	return field;
}

bool spec_field_is_record(const struct spec_field *field)
{
	return field->offset >= AT(record);
}

static cJSON *labels_to_json(const struct strlist *labels)
{
	cJSON *object = cJSON_CreateObject();

	for (size_t i = 0; i < labels->count; i++) {
		AUTO(free) char *key = xstrndup(labels->items[i], strcspn(labels->items[i], "="));

		json_add_string(object, key, strlist_get_env(labels, key));
	}
	return object;
}

bool spec_check_labels(const struct strlist *labels, struct err *err)
{
	if (labels->count > LABELS_MAX)
		return err_set(err, ERR_INVALID, "a sandbox takes %d labels at most", LABELS_MAX);
	for (size_t i = 0; i < labels->count; i++) {
		const char *label = labels->items[i];
		size_t key_len = strspn(label, LABEL_KEY_CHARACTERS), len = strlen(label);

		if (key_len && key_len <= LABEL_KEY_MAX && label[key_len] == '=' &&
		    len - key_len - 1 <= LABEL_VALUE_MAX && utf8_valid(label, len))
			continue;
		err_set(err, ERR_INVALID, "'%.200s' is not a label", label);
		return err_hint(
			err,
			"write KEY=VALUE, with up to %d letters, digits and ._-/ in the key, "
			"and up to %d bytes of text in the value",
			LABEL_KEY_MAX, LABEL_VALUE_MAX);
	}
	return true;
}

static bool labels_from_json(struct strlist *labels, const cJSON *object)
{
	const cJSON *label;

	if (!cJSON_IsObject(object))
		return false;
	cJSON_ArrayForEach(label, object) {
		if (!json_string(label) || strchr(label->string, '='))
			return false;
		strlist_printf(labels, "%s=%s", label->string, json_string(label));
	}
	return true;
}

bool spec_has(const struct sandbox_spec *spec, const struct spec_field *field)
{
	const void *member = spec_member(spec, field);

	switch (field->kind) {
	case FIELD_TEXT:
	case FIELD_PATH:
		return *(char *const *)member;
	case FIELD_NUMBER:
		return *(const int64_t *)member;
	case FIELD_SWITCH:
		return *(const enum spec_switch *)member;
	case FIELD_LIST:
	case FIELD_LABELS:
		return ((const struct strlist *)member)->count;
	case FIELD_MOUNTS:
		return ((const struct mount_list *)member)->count;
	default:
		return cJSON_GetArraySize(*(cJSON *const *)member);
	}
}

cJSON *spec_get(const struct sandbox_spec *spec, const struct spec_field *field)
{
	const void *member = spec_member(spec, field);

	if (!spec_has(spec, field))
		return NULL;
	switch (field->kind) {
	case FIELD_TEXT:
	case FIELD_PATH:
		return json_from_any_text(*(char *const *)member);
	case FIELD_NUMBER:
		return cJSON_CreateNumber((double)*(const int64_t *)member);
	case FIELD_SWITCH:
		return cJSON_CreateBool(*(const enum spec_switch *)member == SWITCH_ON);
	case FIELD_LIST:
		return json_from_any_texts(member);
	case FIELD_LABELS:
		return labels_to_json(member);
	case FIELD_MOUNTS:
		return mount_list_to_json(member);
	default:
		return cJSON_Duplicate(*(cJSON *const *)member, true);
	}
}

void spec_unset(struct sandbox_spec *spec, const struct spec_field *field)
{
	void *member = spec_member(spec, field);

	switch (field->kind) {
	case FIELD_TEXT:
	case FIELD_PATH:
		spec_set_text(member, NULL);
		break;
	case FIELD_NUMBER:
		*(int64_t *)member = 0;
		break;
	case FIELD_SWITCH:
		*(enum spec_switch *)member = SWITCH_UNSET;
		break;
	case FIELD_LIST:
	case FIELD_LABELS:
		strlist_release(member);
		break;
	case FIELD_MOUNTS:
		mount_list_release(member);
		break;
	default:
		cJSON_Delete(take_ptr((cJSON **)member));
	}
}

static bool must_be(const struct spec_field *field, const char *what, struct err *err)
{
	return err_set(err, ERR_INVALID, "%s must be %s", field->key, what);
}

static bool set_text(char **text, const struct spec_field *field, const cJSON *value,
		     struct err *err)
{
	AUTO(strlist_release) struct strlist choices = { 0 };

	if (!(*text = json_to_any_text(value)))
		return must_be(field, "a string", err);
	if (field->kind == FIELD_PATH && **text && **text != '/')
		return must_be(field, "an absolute path", err);
	strlist_add_all(&choices, field->choices);

	AUTO(free) char *all = strlist_join(&choices, ", ");

	return !choices.count || strlist_contains(&choices, *text) ||
	       err_set(err, ERR_INVALID, "%s must be one of %s", field->key, all);
}

bool spec_set(struct sandbox_spec *spec, const struct spec_field *field, const cJSON *value,
	      struct err *err)
{
	void *member = spec_member(spec, field);

	spec_unset(spec, field);
	if (!value || cJSON_IsNull(value))
		return true;
	switch (field->kind) {
	case FIELD_TEXT:
	case FIELD_PATH:
		return set_text(member, field, value, err);
	case FIELD_NUMBER:
		return json_int(value, field->min, field->max, member) ||
		       err_set(err, ERR_INVALID, "%s must be a whole number from %lld to %lld",
			       field->key, (long long)field->min, (long long)field->max);
	case FIELD_SWITCH:
		*(enum spec_switch *)member = cJSON_IsTrue(value) ? SWITCH_ON : SWITCH_OFF;
		return cJSON_IsBool(value) || must_be(field, "true or false", err);
	case FIELD_LIST:
		return json_to_any_texts(value, member) ||
		       must_be(field, "an array of strings", err);
	case FIELD_LABELS:
		return labels_from_json(member, value)
			       ? spec_check_labels(member, err)
			       : must_be(field, "an object of strings", err);
	case FIELD_MOUNTS:
		return mount_list_from_json(member, value, err) || err_wrap(err, "%s", field->key);
	default:
		*(cJSON **)member = cJSON_Duplicate(value, true);
		return field->kind == FIELD_ARRAY
			       ? cJSON_IsArray(value) || must_be(field, "an array", err)
			       : cJSON_IsObject(value) || must_be(field, "an object", err);
	}
}

void spec_copy_field(struct sandbox_spec *to, const struct sandbox_spec *from,
		     const struct spec_field *field)
{
	AUTO(cJSON_Delete) cJSON *value = spec_get(from, field);

	spec_set(to, field, value, &(struct err){ 0 });
}

struct sandbox_spec spec_copy(const struct sandbox_spec *spec)
{
	struct sandbox_spec copy = { 0 };

	for (const struct spec_field *field = spec_fields; field->key; field++)
		spec_copy_field(&copy, spec, field);
	return copy;
}

void spec_set_text(char **member, const char *text)
{
	char *copy = text ? xstrdup(text) : NULL;

	free(*member);
	*member = copy;
}

cJSON *spec_to_json(const struct sandbox_spec *spec, bool with_record)
{
	cJSON *object = cJSON_CreateObject();

	json_add_int(object, "version", SPEC_FORMAT);
	for (const struct spec_field *field = spec_fields; field->key; field++) {
		const char *dot = strchr(field->key, '.');
		AUTO(free) char *section = xstrndup(field->key, strcspn(field->key, "."));
		cJSON *parent = dot ? json_get(object, section) : object;

		if (!spec_has(spec, field) || (!with_record && spec_field_is_record(field)))
			continue;
		json_add(parent ? parent : json_add_object(object, section),
			 dot ? dot + 1 : field->key, spec_get(spec, field));
	}
	return object;
}

static bool refuse_key(const char *key, struct err *err)
{
	AUTO(strlist_release) struct strlist keys = { 0 };

	for (const struct spec_field *field = spec_fields; !spec_field_is_record(field); field++)
		strlist_add(&keys, field->key);

	const char *nearest = nearest_word(key, strlist_vector(&keys));

	err_set(err, ERR_INVALID, "a spec has no key %.100s", key);
	return nearest ? err_hint(err, "did you mean %s?", nearest)
		       : err_hint(err, "docs/spec.md lists the keys");
}

/* The key is a field's, or at the top a section's. */
static bool read_key(struct sandbox_spec *spec, const char *key, const cJSON *value,
		     struct err *err)
{
	bool is_section = false;
	const cJSON *inner;

	for (const struct spec_field *field = spec_fields; field->key; field++) {
		const char *rest = skip_prefix(field->key, key);

		if (rest && !*rest)
			return spec_set(spec, field, value, err);
		is_section |= rest && *rest == '.';
	}
	if (!is_section)
		return refuse_key(key, err);
	if (!cJSON_IsObject(value) && !cJSON_IsNull(value))
		return err_set(err, ERR_INVALID, "%s must be an object", key);
	cJSON_ArrayForEach(inner, value) {
		AUTO(free) char *full = xasprintf("%s.%s", key, inner->string);

		if (!read_key(spec, full, inner, err))
			return false;
	}
	return true;
}

bool spec_from_json(struct sandbox_spec *spec, const cJSON *object, struct err *err)
{
	const cJSON *version = json_get(object, "version"), *value;

	if (!cJSON_IsObject(object))
		return err_set(err, ERR_INVALID, "a spec must be a JSON object");
	if (version && !json_int(version, SPEC_FORMAT, SPEC_FORMAT, &(int64_t){ 0 }))
		return err_set(err, ERR_INVALID, "version must be %d", SPEC_FORMAT);
	cJSON_ArrayForEach(value, object)
		if (value != version && !read_key(spec, value->string, value, err))
			return false;
	return true;
}

void spec_release(struct sandbox_spec *spec)
{
	for (const struct spec_field *field = spec_fields; field->key; field++)
		spec_unset(spec, field);
}
