#include "cmd/options/spec.h"

#include "util/files.h"
#include "util/text.h"

const struct opt_group server_option_group = {
	.title = "Server",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "max-processes", 0, "N", "Run at most N commands at once (default 16)" },
			{ "codex-pty", 0, NULL, "Let Codex start commands in terminals" },
			{ "ttl", 0, "TIME",
			  "Stop it this long after each start, such as 90m or 8h" },
			{ "idle-timeout", 0, "TIME",
			  "Stop it after this long with no client and no job" },
			{ 0 },
		},
};

const struct opt_group ready_option_group = {
	.title = "Ready VMs",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "keep-ready", 0, "WHEN", "Keep the next VM ready: auto, always or never",
			  .choices = "auto always never" },
			{ 0 },
		},
};

const struct opt_group label_option_group = {
	.title = "Labels",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "label", 0, "KEY=VALUE", "Mark it, for `esq ls --label`; repeatable" },
			{ 0 },
		},
};

#define AT SPEC_OFFSET

/* The first row of a field is the one that spells it. */
static const struct flag {
	const char *name;
	size_t offset;
	bool turns_off;
} flags[] = {
	{ "label", AT(labels) },
	{ "image", AT(image.source) },
	{ "os", AT(image.os) },
	{ "packages", AT(image.packages) },
	{ "run", AT(image.script) },
	{ "mirror", AT(image.mirror) },
	{ "mirror-key", AT(image.mirror_key) },
	{ "base-version", AT(image.base_version) },
	{ "parent", AT(image.parents) },
	{ "sha256", AT(image.sha256) },
	{ "arch", AT(machine.arch) },
	{ "init", AT(machine.init) },
	{ "accel", AT(machine.accel) },
	{ "cpus", AT(machine.cpus) },
	{ "memory", AT(machine.memory_mib) },
	{ "disk-size", AT(machine.disk_mib) },
	{ "display", AT(machine.display) },
	{ "enable-display", AT(machine.display) },
	{ "boot-timeout", AT(machine.boot_timeout_ms) },
	{ "max-processes", AT(machine.max_processes) },
	{ "codex-pty", AT(machine.codex_terminals) },
	{ "keep-ready", AT(machine.keep_ready) },
	{ "ttl", AT(lifetime.ttl_ms) },
	{ "idle-timeout", AT(lifetime.idle_timeout_ms) },
	{ "cache-dir", AT(downloads.cache_dir) },
	{ "wheel-dir", AT(downloads.wheel_dir) },
	{ "index-url", AT(downloads.index_url) },
	{ "quicksand-index", AT(downloads.quicksand_index) },
	{ "mount", AT(grants.mounts) },
	{ "mount-rw", AT(grants.mounts) },
	{ "mount-ro", AT(grants.mounts) },
	{ "mount-cow", AT(grants.mounts) },
	{ "project-path", AT(grants.mounts) },
	{ "hide", AT(grants.hide) },
	{ "guest-only", AT(grants.guest_only) },
	{ "cow-owner", AT(grants.cow_owner) },
	{ "preserve-paths", AT(grants.preserve_paths) },
	{ "network", AT(grants.network) },
	{ "proxy", AT(grants.proxy) },
	{ "proxy-config", AT(grants.policy_file) },
	{ "allow", AT(grants.allow) },
	{ "upstream-proxy", AT(grants.upstream_proxy) },
	{ "upstream-ca", AT(grants.upstream_ca) },
	{ "publish", AT(grants.publish) },
	{ "guest-port", AT(grants.guest_ports) },
	{ "env", AT(defaults.env) },
	{ "workdir", AT(defaults.cwd) },
	{ "agent", AT(attach.coding_agent) },
	{ "run-user", AT(attach.user) },
	{ "launch", AT(attach.launch) },
	{ "git-config", AT(attach.git_config) },
	{ "no-git-config", AT(attach.git_config), true },
	{ "auth-port", AT(attach.auth_port) },
	{ "no-auth-port", AT(attach.auth_port), true },
	{ "auth-host-port", AT(attach.auth_host_port) },
	{ "auth-guest-port", AT(attach.auth_guest_port) },
	{ "stop-on-exit", AT(attach.stop_on_exit) },
	{ "keep-running", AT(attach.stop_on_exit), true },
	{ 0 },
};

static const struct flag *find_flag(const char *name)
{
	const struct flag *flag = flags;

	while (flag->name && !streq(flag->name, name))
		flag++;
	return flag->name ? flag : NULL;
}

const struct spec_field *field_of_option(const char *name)
{
	return find_flag(name) ? spec_field_at(find_flag(name)->offset) : NULL;
}

const char *option_of_field(const struct spec_field *field)
{
	const struct flag *flag = flags;

	while (flag->name && flag->offset != field->offset)
		flag++;
	return flag->name;
}

static bool read_size(const struct spec_field *field, const struct given_opt *given, int64_t *mib,
		      struct err *err)
{
	uint64_t size;

	if (parse_size_mib(given->value, &size) && size >= (uint64_t)field->min &&
	    size <= (uint64_t)field->max) {
		*mib = (int64_t)size;
		return true;
	}
	err_set(err, ERR_INVALID, "--%s takes a size from %s to %s, not '%s'", given->opt->name,
		format_size((uint64_t)field->min * MIB).text,
		format_size((uint64_t)field->max * MIB).text, given->value);
	return err_hint(err, "write it as 2048 (MiB) or 2G");
}

static bool read_number(const struct spec_field *field, const struct given_opt *given,
			int64_t *number, struct err *err)
{
	const struct args alone = { .given = (struct given_opt[]){ *given }, .given_count = 1 };
	uint64_t value;

	if (has_suffix(field->key, "MiB"))
		return read_size(field, given, number, err);
	if (has_suffix(field->key, "Ms"))
		return args_seconds(&alone, given->opt->name, number, err);
	if (args_uint(&alone, given->opt->name, (uint64_t)field->min, (uint64_t)field->max, &value,
		      err)) {
		*number = (int64_t)value;
		return true;
	}
	if (field != SPEC_FIELD(grants.cow_owner))
		return false;
	err_set(err, ERR_USAGE, "--cow-owner takes a user's number, not '%s'", given->value);
	return err_hint(err, "a guest's first user is 1000");
}

static bool read_text(struct sandbox_spec *spec, const struct spec_field *field, const char *text,
		      struct err *err)
{
	bool is_network = field == SPEC_FIELD(grants.network);
	AUTO(free) char *path =
		field->kind == FIELD_PATH && *text ? path_absolute(text, err) : NULL;
	AUTO(cJSON_Delete) cJSON *value =
		json_from_any_text(is_network && streq(text, "mounts_only") ? "mounts-only"
				   : path                                   ? path
									    : text);

	if (field->kind == FIELD_PATH && *text && !path)
		return false;
	if (spec_set(spec, field, value, err))
		return true;
	if (is_network) {
		err_set(err, ERR_INVALID, "--network takes none or full, not '%s'", text);
		return err_hint(err, "to reach chosen hosts only, use --allow");
	}
	if (field == SPEC_FIELD(machine.keep_ready))
		return err_set(err, ERR_INVALID,
			       "--keep-ready takes auto, always or never, not '%s'", text);
	err_set(err, ERR_INVALID, "--init takes auto, image or esq, not '%s'", text);
	return err_hint(err, "--init image runs the image's systemd or OpenRC");
}

bool spec_take_option(struct sandbox_spec *spec, const struct given_opt *given, struct err *err)
{
	const struct flag *flag = find_flag(given->opt->name);
	const struct spec_field *field = flag ? spec_field_at(flag->offset) : NULL;

	if (!field)
		return true;

	void *member = spec_member(spec, field);
	AUTO(free) char *label =
		field->kind == FIELD_LABELS
			? xasprintf("%s%s", given->value, strchr(given->value, '=') ? "" : "=")
			: NULL;

	switch (field->kind) {
	case FIELD_TEXT:
	case FIELD_PATH:
		return read_text(spec, field, given->value, err);
	case FIELD_NUMBER:
		return read_number(field, given, member, err);
	case FIELD_SWITCH:
		*(enum spec_switch *)member = flag->turns_off ? SWITCH_OFF : SWITCH_ON;
		return true;
	case FIELD_LABELS:
		strlist_put_env(member, label);
		return spec_check_labels(member, err);
	case FIELD_LIST:
		strlist_add(member, given->value);
		return given->group != &mount_pattern_option_group ||
		       ((struct strlist *)member)->count <= MOUNT_PATTERNS_MAX ||
		       err_set(err, ERR_INVALID, "--%s can be given %d times at most", flag->name,
			       MOUNT_PATTERNS_MAX);
	default:
		return true;
	}
}

/* Other options, such as the --env of `esq exec`, may have the name of a field's. */
static bool describes_vm(const struct given_opt *given)
{
	const struct spec_field *field = field_of_option(given->opt->name);

	return field && !skip_prefix(field->key, "attach.") &&
	       !skip_prefix(field->key, "defaults.") && field != SPEC_FIELD(image.os);
}

bool spec_from_settings(struct sandbox_spec *spec, const struct args *args, struct err *err)
{
	for (size_t i = 0; i < args->given_count; i++)
		if (describes_vm(&args->given[i]) && !spec_take_option(spec, &args->given[i], err))
			return false;
	spec->directory = getcwd(NULL, 0);

	const struct network_options network = spec_network_options(spec);

	if (!spec->grants.network || !streq(spec->grants.network, "none") ||
	    !network_needs_proxy(&network))
		return true;
	err_set(err, ERR_USAGE, "--network none contradicts --allow, --proxy and --proxy-config");
	return err_hint(err, "leave --network out: the proxy needs no NIC");
}

bool spec_from_args(struct sandbox_spec *spec, const struct args *args, struct err *err)
{
	return spec_from_settings(spec, args, err) && spec_take_mounts(spec, args, true, err);
}

bool vm_options_from_args(struct vm_options *options, struct sandbox_spec *spec,
			  const struct args *args, struct err *err)
{
	return spec_from_settings(spec, args, err) && spec_vm_options(spec, options, err);
}

static void add_mount_words(const struct mount_list *mounts, struct strlist *words)
{
	for (size_t i = 0; i < mounts->count; i++) {
		const struct mount_spec *mount = &mounts->items[i];

		strlist_printf(words, "--mount-%s=%s=%s:%s", mount_mode_name(mount), mount->name,
			       mount->host_path, mount->targets.items[0]);
	}
}

void spec_field_words(const struct sandbox_spec *spec, const struct spec_field *field,
		      struct strlist *words)
{
	const void *member = spec_member(spec, field);
	bool is_off =
		field->kind == FIELD_SWITCH && *(const enum spec_switch *)member == SWITCH_OFF;
	const struct flag *flag = flags;
	const struct strlist *list = member;

	while (flag->name && (flag->offset != field->offset || flag->turns_off != is_off))
		flag++;
	if (!flag->name || !spec_has(spec, field))
		return;
	if (field->kind == FIELD_MOUNTS)
		add_mount_words(member, words);
	else if (field->kind == FIELD_SWITCH)
		strlist_printf(words, "--%s", flag->name);
	else if (field->kind == FIELD_NUMBER)
		strlist_printf(words, "--%s=%.15g", flag->name,
			       (double)*(const int64_t *)member /
				       (has_suffix(field->key, "Ms") ? 1000 : 1));
	else if (field->kind == FIELD_TEXT || field->kind == FIELD_PATH)
		strlist_printf(words, "--%s=%s", flag->name, *(char *const *)member);
	else
		for (size_t i = 0; i < list->count; i++)
			strlist_printf(words, "--%s=%s", flag->name, list->items[i]);
}

void spec_words(const struct sandbox_spec *spec, struct strlist *words)
{
	for (const struct spec_field *field = spec_fields; field->key; field++)
		spec_field_words(spec, field, words);
}
